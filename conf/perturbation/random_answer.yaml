# The answer is that of another pool example.
_target_: icl.prompting.perturbations.answers.random_answer
rate: 1.0  # the share of the demonstrations shown that is changed
