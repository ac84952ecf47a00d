# @package _global_
# The paper's GPT-3 grid, on an open base model of Curie's size.
defaults:
  - override /model: pythia_6_9b

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: squad,nq
      perturbation: gold,permute,random_word,random_string,repeat,insert
      k: 0,1,2,4
