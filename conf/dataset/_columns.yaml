# Keys of data that is not bundled. A null column is found by its usual name; a.b is a nested one.
defaults:
  - _common
  - _self_

question_column: null
answer_column: null
context_column: null
id_column: null
unanswerable_column: null  # true or false in each row
skip_bad_rows: false  # true leaves out, with a warning, rows that would be refused
holdout: 0.2  # the share kept for demonstrations where there is no training data
