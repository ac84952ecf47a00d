# Each label becomes a meaningless word, in the scored choices too.
_target_: icl.prompting.perturbations.labels.abstract_label
rate: 1.0  # 1, or 0 for none: a label cannot have two names
