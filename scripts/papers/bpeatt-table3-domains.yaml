# BPEATT, Table 3. Save HimL's 2017 test sets and the WMT16 IT task's Batch3 under these names.
data: wmt14
src: en
tgt: de
preset: base
lowercase: true
dropout: 0.3
methods: [bpe, bpe-dropout, bpeatt]
significance: sign
test:
  - [data/cochrane.en.sgm, data/cochrane.de.sgm]
  - [data/nhs24.en.sgm, data/nhs24.de.sgm]
  - [data/batch3.en.sgm, data/batch3.de.sgm]
