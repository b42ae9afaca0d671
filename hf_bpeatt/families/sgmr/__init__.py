"""SGMR (Wu et al. 2020), a baseline with two streams: A reads and writes BPE pieces, and B Unigram pieces.

One row of ids holds both: A's pieces, EOS, B's pieces numbered after A's vocabulary, EOS. So the batching,
the trainer and the translator need not know of streams.
"""
