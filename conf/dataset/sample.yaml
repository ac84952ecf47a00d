# The bundled, model-written sample, with passages.
defaults:
  - _common
  - _self_

_target_: icl.data.local.Sample
label: sample
kind: open_book
