# The model gives each label or option a likelihood. Scored by accuracy and macro-F1.
defaults:
  - _built_in
  - _self_

_target_: icl.tasks.choice.Choice
method: direct  # or channel, calibrated, generate
normalize: none  # or divide each log-probability by its length: token, char
system: Reply with the answer alone.
