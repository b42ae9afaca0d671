"""Sentence pairs to batches of ids."""
