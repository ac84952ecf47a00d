# The answer is another pool answer of the same kind: a date for a date, and so on.
_target_: icl.prompting.perturbations.answers.same_type
rate: 1.0  # the share of the demonstrations shown that is changed
