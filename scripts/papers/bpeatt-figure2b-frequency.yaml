# BPEATT, Figure 2(b), the frequency curve. The paper's text does not give its thresholds.
data: wmt14
src: en
tgt: de
preset: base
lowercase: true
dropout: 0.3
methods: [bpeatt]
vary: rare_frequency=0,500,1000,5000
