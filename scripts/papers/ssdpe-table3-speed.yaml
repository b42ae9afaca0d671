# SSDPE, Table 3. Train, then:
# bpeatt analyze speed OUT/runs/*/seed-1 --text train.en --source train.ja
data: alt
src: ja
tgt: en
preset: alt
encoder_layers: 4
methods: [dpe, ssdpe-mass, wdpe-mass]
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
