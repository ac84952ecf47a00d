# Only the answers are shown, without labels.
_target_: icl.prompting.perturbations.inputs.answers_only
rate: 1.0  # the share of the demonstrations shown that is changed
