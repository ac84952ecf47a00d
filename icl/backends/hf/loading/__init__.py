"""From a model's name to its files, and to its weights in memory."""
