# WebQuestions, closed-book.
defaults:
  - hub
  - _self_

label: web_questions
name: stanfordnlp/web_questions
eval_split: test
