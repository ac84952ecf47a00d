# The pool examples that you name; k takes the first k.
defaults:
  - _order
  - _self_

_target_: icl.prompting.selection.FixedSelection
ids: ???
