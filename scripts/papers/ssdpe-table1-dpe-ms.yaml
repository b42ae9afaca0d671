# SSDPE, Table 1, row 10. First segment ALT's English training side with a Malay-English DPE model:
# bpeatt segment MS_EN_MODEL -i train.en --source train.ms -o data/alt.dpe-ms.en
data: alt
src: vi
tgt: en
preset: alt
methods: [dpe, "bpe:target_segmentation=data/alt.dpe-ms.en"]
segmenter_layers: 4
segmenter_width: 512
segmenter_ffn_dim: 2048
segmenter_heads: 4
segmenter_dropout: 0.3
segmenter_learning_rate: 0.0005
segmenter_batch_symbols: 8192
segmenter_steps: 20000
