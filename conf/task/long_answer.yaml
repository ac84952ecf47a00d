# The model writes a free text, such as a summary. Scored by ROUGE.
defaults:
  - _built_in
  - _self_

_target_: icl.tasks.long_answer.LongAnswer
budget: ${icl.budget:128,${.field}}
system: Reply with the text that is asked for, and nothing else.
