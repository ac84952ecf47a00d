# @package _global_
# The SQuAD half of the pilot that docs/study-design.md names.
study: claims
limit: 80
seeds: [0, 1, 2, 3, 4]
logprob: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: gpt2,smollm2_360m
      dataset: squad
      perturbation: gold,permute,random_word,random_string,repeat,insert
      k: 0,2
