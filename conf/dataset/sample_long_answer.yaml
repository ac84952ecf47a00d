# A bundled, model-written sample: news items to summarise.
defaults:
  - _common
  - _self_
  - override /task@_global_.task: long_answer
  - override /prompt@_global_.prompt: summary

_target_: icl.data.local.Sample
label: sample_long_answer
kind: long_answer
