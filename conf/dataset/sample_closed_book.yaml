# The bundled, model-written sample, without passages.
defaults:
  - _common
  - _self_

_target_: icl.data.local.Sample
label: sample_closed_book
kind: closed_book
