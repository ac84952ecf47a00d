defaults:
  - default
  - _self_

template: "Question: {question}\nContext: {context}\nAnswer: {answer}"
