# Answers move among the demonstrations shown.
_target_: icl.prompting.perturbations.answers.permute
rate: 1.0  # the share of the demonstrations shown that is changed
derange: true  # false is a plain shuffle, which may leave answers in place
