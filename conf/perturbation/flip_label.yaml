# The label is drawn from the example's wrong choices.
_target_: icl.prompting.perturbations.labels.flip_label
rate: 1.0  # the share of the demonstrations shown that is changed
