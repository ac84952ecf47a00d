# Only the passages and questions are shown, without labels.
_target_: icl.prompting.perturbations.inputs.questions_only
rate: 1.0  # the share of the demonstrations shown that is changed
