# GSM8K: arithmetic word problems with worked solutions.
defaults:
  - _preset
  - _self_
  - override /task@_global_.task: reasoning

label: gsm8k
folder: gsm8k
name: openai/gsm8k
config: main
eval_split: test
