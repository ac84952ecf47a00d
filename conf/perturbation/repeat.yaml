# One sentence of the passage stands several times in place.
_target_: icl.prompting.perturbations.passages.repeat
rate: 1.0  # the share of the demonstrations shown that is changed
times: 3
