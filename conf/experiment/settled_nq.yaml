# @package _global_
# Claims 1, 2, 3 and 6 of docs/study-design.md, for one model.
settle: f1
settle_also: [k, no_demos]
max_seeds: 320
logprob: true
report:
  margin: 1.0

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: nq
      perturbation: gold,permute,random_word,random_string
      k: 0,2,16
