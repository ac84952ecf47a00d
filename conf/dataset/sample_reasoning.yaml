# A bundled, model-written sample: word problems with their steps.
defaults:
  - _common
  - _self_
  - override /task@_global_.task: reasoning

_target_: icl.data.local.Sample
label: sample_reasoning
kind: reasoning
