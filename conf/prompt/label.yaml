defaults:
  - default
  - _self_

template: "Context: {context}\nText: {question}\nLabel: {answer}"
