"""Weights & Biases: the only code that imports wandb, and only when there is a run to log."""
