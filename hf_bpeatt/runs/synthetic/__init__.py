"""Pairs that a model makes from monolingual text: back-translations, and a teacher's translations."""
