# Keys of every dataset. docs/data.md explains them.
label: null  # the name in tables; null is the data's real name
language: en  # for sentences, words and scoring: de, zh-CN, ...
normalization: null  # of short answers: general, squad or trivia_qa; null is the data's own
use_context: true  # false asks the same questions without their passages
exclude: []  # ids of evaluation questions to leave out, or a file with one id a line
no_answer: unanswerable  # what a demonstration shows for an unanswerable question
