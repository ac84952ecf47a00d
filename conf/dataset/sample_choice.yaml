# A bundled, model-written sample: the sentiment of short reviews.
defaults:
  - _common
  - _self_
  - override /task@_global_.task: choice
  - override /prompt@_global_.prompt: sentiment

_target_: icl.data.local.Sample
label: sample_choice
kind: choice
