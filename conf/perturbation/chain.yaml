# Several perturbations are applied to each demonstration, in turn.
_target_: icl.prompting.perturbations.composed.chain
rate: 1.0  # the share of the demonstrations shown that is changed
parts: [permute, random_question]  # names of options, or {name: repeat, times: 2}
