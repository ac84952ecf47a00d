defaults:
  - _common
  - _self_

_target_: json_answer.JsonAnswer
key: reply
