defaults:
  - default
  - _self_

template: "Text: {question}\nSentiment: {answer}"
