# SST-2: the sentiment of sentences from film reviews.
defaults:
  - _preset
  - _self_
  - override /task@_global_.task: choice
  - override /prompt@_global_.prompt: sentiment

label: sst2
folder: sst2
name: nyu-mll/glue
config: sst2
question_column: sentence
answer_column: label
labels: [negative, positive]
