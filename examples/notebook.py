"""A grid from Python, as a notebook would run it: python examples/notebook.py"""

from pathlib import Path

import icl

summary = icl.run(
    "perturbation=gold,shout",
    "k=0,2",
    "limit=5",
    "wandb.mode=disabled",
    config_dir=Path(__file__).parent,
)
print(summary[["perturbation", "k", "em", "em_vs_gold", "em_vs_gold_verdict"]])
