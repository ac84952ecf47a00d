defaults:
  - default
  - _self_

template: "Document: {context}\nSummary: {answer}"
