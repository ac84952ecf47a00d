# Only the final answer is shown.
_target_: icl.prompting.perturbations.rationales.no_rationale
rate: 1.0  # the share of the demonstrations shown that is changed
