# Your own JSON, JSON Lines, CSV, TSV, Excel, Parquet or Arrow, or a save_to_disk folder.
defaults:
  - _columns
  - _self_

_target_: icl.data.local.Files
eval: null  # the file of questions (required)
train: null  # the file of demonstrations; null holds out a share of eval
eval_answers: null  # a file with the answers to eval, one a line, where its rows have none
train_answers: null  # the same for train
columns: null  # the columns' names where there is no header: [question, A, B, C, D, answer]
encoding: null  # of text files, such as cp1251; null detects it
sheet: null  # of a workbook; null is the one named test, else the first with questions
