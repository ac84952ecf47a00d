# The demonstrations have no passage.
_target_: icl.prompting.perturbations.passages.no_context
rate: 1.0  # the share of the demonstrations shown that is changed
