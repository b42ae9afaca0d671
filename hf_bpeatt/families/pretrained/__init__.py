"""Marian, M2M100, NLLB, mBART and T5 checkpoints, as they are and with the papers' methods added."""
