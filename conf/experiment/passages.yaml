# @package _global_
# Follow-up 3: delete or change the passages' content.
limit: 500

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: squad
      perturbation: gold,delete_sentence,delete_answer,shuffle_sentences,shuffle_words,swap_context,no_context
      k: 0,2
