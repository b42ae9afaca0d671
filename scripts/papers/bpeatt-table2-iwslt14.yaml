# BPEATT, Table 2. Unpack the release into data/iwslt14. For the other columns add --tgt ro or --tgt pt-br.
data: iwslt14:data/iwslt14
src: en
tgt: de
preset: iwslt
lowercase: true
max_words: 175
max_ratio: 1.5
methods:
  - bpe
  - bpe-dropout
  - dpe:sample_source=true
  - sgmr:d_model=256
  - bpeatt
significance: sign
segmenter_layers: 4
segmenter_width: 512
segmenter_ffn_dim: 2048
segmenter_heads: 4
segmenter_dropout: 0.3
segmenter_learning_rate: 0.0005
segmenter_batch_symbols: 8192
segmenter_steps: 30000
