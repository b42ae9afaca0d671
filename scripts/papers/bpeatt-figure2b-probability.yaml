# BPEATT, Figure 2(b), the probability curve. The paper's text does not give its values.
data: wmt14
src: en
tgt: de
preset: base
lowercase: true
dropout: 0.3
methods: [bpeatt]
vary: rare_probability=0,0.1,0.2,0.3
