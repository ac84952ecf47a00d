# The passage is that of another pool example.
_target_: icl.prompting.perturbations.passages.swap_context
rate: 1.0  # the share of the demonstrations shown that is changed
