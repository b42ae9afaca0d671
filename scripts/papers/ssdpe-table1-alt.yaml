# SSDPE, Table 1, rows 1-9. For another column change --src; add --encoder-layers 4 for bn, fil, ja and lo.
# The text is 50,000 random English lines of News Commentary v14.
data: alt
src: vi
tgt: en
preset: alt
methods: [dpe, spm, bpe, ssdpe-lm, ssdpe-mass, ssdpe-mask, wdpe-lm, wdpe-mass, wdpe-mask]
text: [data/news-commentary.en]
damping: none
segment_masked: false
segmenter_layers: 4
segmenter_width: 512
segmenter_ffn_dim: 2048
segmenter_heads: 4
segmenter_dropout: 0.3
segmenter_learning_rate: 0.0005
segmenter_batch_symbols: 8192
segmenter_steps: 20000
