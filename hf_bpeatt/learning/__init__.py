"""What is learned from text before or beside a model: vocabularies, segmenters, phrases and the shortlist."""
