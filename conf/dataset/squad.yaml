# SQuAD 1.1: questions on Wikipedia passages.
defaults:
  - _preset
  - _self_

label: squad
folder: squad
name: rajpurkar/squad
config: plain_text
