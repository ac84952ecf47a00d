# The question is as many random English words.
_target_: icl.prompting.perturbations.inputs.random_question
rate: 1.0  # the share of the demonstrations shown that is changed
words: null  # a file of your own words; null is the bundled list of common English words
