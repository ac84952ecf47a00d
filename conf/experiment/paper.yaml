# @package _global_
# The paper's grid for the two GPT-2 sizes.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: gpt2,gpt2_large
      dataset: squad,nq
      perturbation: gold,permute,random_word,random_string,repeat,insert
      k: 0,1,2,4,8,16
