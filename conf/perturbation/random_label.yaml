# The label is drawn from all of the example's choices, so it may be the right one.
_target_: icl.prompting.perturbations.labels.random_label
rate: 1.0  # the share of the demonstrations shown whose label is drawn
