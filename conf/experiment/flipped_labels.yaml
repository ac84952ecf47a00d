# @package _global_
# Wei et al. 2023: does the model follow flipped labels, against what it knows?
seeds: [0, 1, 2, 3, 4]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: sst2
      selection: balanced
      perturbation: gold,flip_label
      perturbation.rate: 0.25,0.5,0.75,1.0
      k: 0,16
