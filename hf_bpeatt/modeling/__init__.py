"""The translation model. Checkpoints carry a copy of these files, so they import only each other."""
