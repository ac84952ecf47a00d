# One random draw for each seed, shared by all queries.
defaults:
  - _order
  - _self_

_target_: icl.prompting.selection.RandomSelection
draw_seed: null  # a number gives every seed the same draw
