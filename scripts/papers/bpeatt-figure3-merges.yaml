# BPEATT, Figure 3. Train, then:
# bpeatt analyze merges OUT/runs/*/seed-1 --merges 16000 20000 25000 30000 32000 34000 --test SOURCE REFERENCE
data: wmt14
src: en
tgt: de
preset: base
lowercase: true
dropout: 0.3
methods: [bpe, bpeatt]
