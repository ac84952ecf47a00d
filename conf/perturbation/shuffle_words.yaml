# The passage's words stand in another order.
_target_: icl.prompting.perturbations.passages.shuffle_words
rate: 1.0  # the share of the demonstrations shown that is changed
