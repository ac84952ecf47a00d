# The answer is as many random English words, even where there is a passage.
_target_: icl.prompting.perturbations.answers.random_english
rate: 1.0  # the share of the demonstrations shown that is changed
words: null  # a file of your own words; null is the bundled list of common English words
