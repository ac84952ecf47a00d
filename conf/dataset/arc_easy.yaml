# ARC-Easy: school science questions, each with its own options.
defaults:
  - _preset
  - _self_
  - override /task@_global_.task: choice

label: arc_easy
folder: arc_easy
name: allenai/ai2_arc
config: ARC-Easy
eval_split: test
answer_column: answerKey
choices_column: choices
answer_is: letter
