# One sentence that does not hold the answer is deleted.
_target_: icl.prompting.perturbations.passages.delete_sentence
rate: 1.0  # the share of the demonstrations shown that is changed
