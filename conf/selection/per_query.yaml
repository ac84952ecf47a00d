# A fresh random draw for each query.
defaults:
  - _order
  - _self_

_target_: icl.prompting.selection.PerQuerySelection
