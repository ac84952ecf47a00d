# Every number of the rationale becomes another. The final answer stays.
_target_: icl.prompting.perturbations.rationales.wrong_numbers
rate: 1.0  # the share of the demonstrations shown that is changed
