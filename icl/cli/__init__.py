"""Configuration in, typed settings out. The only code that imports Hydra."""
