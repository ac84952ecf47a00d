# The passage's sentences stand in another order.
_target_: icl.prompting.perturbations.passages.shuffle_sentences
rate: 1.0  # the share of the demonstrations shown that is changed
