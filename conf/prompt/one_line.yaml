defaults:
  - default
  - _self_

template: "{context} Q: {question} A: {answer}"
closed_book: "Q: {question} A: {answer}"
separator: " | "
