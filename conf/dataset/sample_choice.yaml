# A bundled, model-written sample: the sentiment of short reviews.
defaults:
  - _common
  - _self_

_target_: icl.data.local.Sample
label: sample_choice
kind: choice
