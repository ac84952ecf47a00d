# The rationale's steps come in another order. The final answer stays.
_target_: icl.prompting.perturbations.rationales.shuffle_rationale
rate: 1.0  # the share of the demonstrations shown that is changed
