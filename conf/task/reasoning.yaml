# The model writes a rationale, then a final answer. Scored by accuracy.
defaults:
  - _built_in
  - _self_

_target_: icl.tasks.reasoning.Reasoning
conclusion: "The answer is {answer}."  # the line after a demonstration's rationale
budget: 400
system: Answer the last question, in the manner of any examples. End with "The answer is ...".
