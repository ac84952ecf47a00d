# A format of your own: icl --config-dir examples prompt=quiz
defaults:
  - default
  - _self_

template: "Read: {context}\nQuiz: {question}\nReply: [{answer}]"
instruction: A quiz, with its replies in brackets.
