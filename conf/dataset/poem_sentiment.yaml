# The sentiment of lines of verse.
defaults:
  - _preset
  - _self_
  - override /task@_global_.task: choice
  - override /prompt@_global_.prompt: sentiment

label: poem_sentiment
folder: poem_sentiment
name: google-research-datasets/poem_sentiment
question_column: verse_text
answer_column: label
labels: [negative, positive, no impact, mixed]
