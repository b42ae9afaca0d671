"""Learning tokenizers and training translation models."""
