defaults:
  - default
  - _self_

template: "{context}\n{question}\n{answer}"
