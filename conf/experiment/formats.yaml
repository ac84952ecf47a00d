# @package _global_
# Follow-up 5: the same ablation in other prompt formats.
limit: 500

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: squad
      prompt: default,short,no_labels,instruction,question_first
      perturbation: gold,permute
      k: 0,2
