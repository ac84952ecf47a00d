# @package _global_
# Follow-up 1: perturb only some demonstrations, and mix two perturbations.
limit: 500

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: squad,nq
      perturbation: gold,permute,random_word,mix
      perturbation.rate: 0.25,0.5,1.0
      k: 0,4
