# BPEATT, Table 1; the report's examples are Table 5. Unpack the release into data/wmt20.
data: wmt20:data/wmt20
src: zh
tgt: en
preset: base
merges: 37000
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
