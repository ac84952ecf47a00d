# The answer is one random word of the passage; closed book, one English word.
_target_: icl.prompting.perturbations.answers.random_word
rate: 1.0  # the share of the demonstrations shown that is changed
words: null  # a file of your own words; null is the bundled list of common English words
