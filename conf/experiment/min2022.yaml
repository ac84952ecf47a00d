# @package _global_
# Min et al. 2022: do the labels of the demonstrations have to be right?
seeds: [0, 1, 2, 3, 4]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: sst2,trec,poem_sentiment,arc_easy
      task.method: direct,channel
      perturbation: gold,random_label
      k: 0,16
