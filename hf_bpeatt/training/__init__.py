"""The trainer, its optimiser, its budget and its checkpoints."""
