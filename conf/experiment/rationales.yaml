# @package _global_
# Wang et al. 2023: what in a rationale helps? It needs a model that can do arithmetic.
limit: 200

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: smollm2_360m
      dataset: gsm8k
      perturbation: gold,no_rationale,swap_rationale,shuffle_rationale,wrong_numbers
      k: 0,4
