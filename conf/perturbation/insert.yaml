# A sentence of random English words is put into the passage.
_target_: icl.prompting.perturbations.passages.insert
rate: 1.0  # the share of the demonstrations shown that is changed
length: 10  # in words
words: null  # a file of your own words; null is the bundled list of common English words
