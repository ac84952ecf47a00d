# Every sentence that holds the answer is deleted.
_target_: icl.prompting.perturbations.passages.delete_answer
rate: 1.0  # the share of the demonstrations shown that is changed
