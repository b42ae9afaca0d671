"""Our own Transformer, which every method but SGMR uses."""
