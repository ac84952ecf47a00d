# Keys of data that is not bundled. A null column is found by its usual name; a.b is a nested one.
defaults:
  - _common
  - _self_

question_column: null
answer_column: null
context_column: null
id_column: null
unanswerable_column: null  # true or false in each row
aliases_column: null  # more answers that score
choices_column: null  # a list of options; columns A, B, C, ... are found by themselves
rationale_column: null  # the steps that lead to the answer
labels: null  # the labels' words: [negative, positive] for 0 and 1, or {neg: bad, pos: good}
answer_is: null  # how an answer names its choice: text, letter, index0 or index1; null infers it
list_separator: null  # such as ";": splits the cell of choices, else of aliases, else of answers
skip_bad_rows: false  # true leaves out and counts the rows that would be refused
allow_blanks: false  # true sends a blank value of a prompt file's variable, and does not refuse it
holdout: 0.2  # the share kept for demonstrations where there is no training data
