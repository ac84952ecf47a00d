# One draw for each seed that shows each label equally often. For task=choice with labels.
defaults:
  - _order
  - _self_

_target_: icl.prompting.selection.BalancedSelection
