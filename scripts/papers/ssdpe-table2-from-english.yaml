# SSDPE, Table 2. The text is 100,000 lines of News Commentary in the target language; for id change --tgt and --text.
data: alt
src: en
tgt: ja
preset: alt
methods: [dpe, spm, bpe, ssdpe-mask]
text: [data/news-commentary.ja]
segment_masked: false
segmenter_layers: 4
segmenter_width: 512
segmenter_ffn_dim: 2048
segmenter_heads: 4
segmenter_dropout: 0.3
segmenter_learning_rate: 0.0005
segmenter_batch_symbols: 8192
segmenter_steps: 20000
