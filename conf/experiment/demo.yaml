# @package _global_
# What must a demonstration get right? It runs on a bundled sample, until its verdicts are settled.
defaults:
  - override /model: smollm2_135m
  - override /dataset: sample_large

settle: f1
max_seeds: 80

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      perturbation: gold,permute,random_word,swap_context
      k: 0,2
