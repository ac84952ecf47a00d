defaults:
  - default
  - _self_

instruction: Answer each question in a few words.
