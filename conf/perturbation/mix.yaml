# Different demonstrations get different perturbations.
_target_: icl.prompting.perturbations.composed.mix
rate: 1.0  # the share of the demonstrations shown that is changed
parts: [permute, random_word]  # names of options, or {name: repeat, times: 2}
shares: null  # one weight for each part; null is equal shares
