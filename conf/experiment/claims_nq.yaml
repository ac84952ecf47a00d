# @package _global_
# The NQ half of the pilot that docs/study-design.md names.
study: claims
limit: 80
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
logprob: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: gpt2,smollm2_360m
      dataset: nq
      perturbation: gold,permute,random_word,random_string
      k: 0,2,16
