# The answer is a random span of the passage of the same length; closed book, English words.
_target_: icl.prompting.perturbations.answers.random_string
rate: 1.0  # the share of the demonstrations shown that is changed
words: null  # a file of your own words; null is the bundled list of common English words
