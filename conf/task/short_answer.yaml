# The model writes one line, scored by exact match and F1.
defaults:
  - _built_in
  - _self_

_target_: icl.tasks.short_answer.ShortAnswer
