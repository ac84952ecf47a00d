# A bundled, model-written sample: news items to summarise.
defaults:
  - _common
  - _self_

_target_: icl.data.local.Sample
label: sample_long_answer
kind: long_answer
