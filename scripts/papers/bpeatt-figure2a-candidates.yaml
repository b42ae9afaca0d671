# BPEATT, Figure 2(a), scored on newstest2013 instead of a sample of the training set.
data: wmt14
src: en
tgt: de
preset: base
lowercase: true
dropout: 0.3
methods: [bpeatt]
vary: num_candidates=0,1,2,3,4
