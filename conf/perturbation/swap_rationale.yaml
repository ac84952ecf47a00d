# The rationale is another example's. The final answer stays.
_target_: icl.prompting.perturbations.rationales.swap_rationale
rate: 1.0  # the share of the demonstrations shown that is changed
