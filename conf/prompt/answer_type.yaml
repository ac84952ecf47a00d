defaults:
  - default
  - _self_

template: "Question: {question}\nAnswer type: {answer}"
