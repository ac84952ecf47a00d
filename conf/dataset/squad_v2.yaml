# SQuAD 2.0: SQuAD with unanswerable questions.
defaults:
  - hub
  - _self_

label: squad_v2
name: rajpurkar/squad_v2
