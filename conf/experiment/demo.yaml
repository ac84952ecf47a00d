# @package _global_
# A small grid on the bundled sample.
limit: 30

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: sample,sample_closed_book
      perturbation: gold,permute,random_word
      k: 0,2,4
