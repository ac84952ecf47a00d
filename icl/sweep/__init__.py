"""Plan a grid, run its cells in rounds, and finish with the report. None of it knows Hydra."""
