# The demonstrations as they are.
_target_: icl.prompting.perturbations.answers.gold
rate: 1.0  # the share of the demonstrations shown that is changed
