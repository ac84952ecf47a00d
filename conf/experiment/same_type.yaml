# @package _global_
# Follow-up 4: wrong answers of the right kind.
limit: 500

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: squad,nq
      perturbation: gold,same_type,random_answer
      k: 0,4
