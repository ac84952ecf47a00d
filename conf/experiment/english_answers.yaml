# @package _global_
# Follow-up 2: English words as answers where there is a passage.
limit: 500

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: squad
      perturbation: gold,random_string,random_english
      k: 0,4
