# A larger bundled sample with passages, made from model-written patterns.
defaults:
  - _common
  - _self_

_target_: icl.data.local.Sample
label: sample_large
kind: large
