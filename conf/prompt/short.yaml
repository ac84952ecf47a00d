defaults:
  - default
  - _self_

template: "C: {context}\nQ: {question}\nA: {answer}"
