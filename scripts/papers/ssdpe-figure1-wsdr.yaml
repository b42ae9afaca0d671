# SSDPE, Figure 1. Train this, and again with --src zh into ZH. Then:
# bpeatt analyze wsdr OUT/runs/dpe/seed-{1,2} ZH/runs/dpe/seed-1 --text train.en --source train.{ja,ja,zh}
data: alt
src: ja
tgt: en
preset: alt
encoder_layers: 4
methods: [dpe]
seeds: 2
segmenter_layers: 4
segmenter_width: 512
segmenter_ffn_dim: 2048
segmenter_heads: 4
segmenter_dropout: 0.3
segmenter_learning_rate: 0.0005
segmenter_batch_symbols: 8192
segmenter_steps: 20000
