# @package _global_
# Claims 1, 2, 4 and 5 of docs/study-design.md, for one model.
settle: f1
max_seeds: 224
logprob: true
report:
  margin: 3.0

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: squad
      perturbation: gold,permute,random_word,random_string,repeat,insert
      k: 0,2
