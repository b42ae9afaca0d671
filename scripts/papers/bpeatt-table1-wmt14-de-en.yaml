# BPEATT, Table 1.
data: wmt14
src: de
tgt: en
preset: base
methods: [bpe, bpe-dropout, "dpe:sample_source=true", bpeatt]
significance: sign
segmenter_layers: 4
segmenter_width: 512
segmenter_ffn_dim: 2048
segmenter_heads: 4
segmenter_dropout: 0.3
segmenter_learning_rate: 0.0005
segmenter_batch_symbols: 8192
segmenter_steps: 100000
