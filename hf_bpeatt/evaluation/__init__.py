"""Scores, significance tests and the papers' analyses."""
