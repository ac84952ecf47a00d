# Your own JSON, JSON Lines, CSV, TSV, Excel, Parquet or Arrow, or a save_to_disk folder.
defaults:
  - _columns
  - _self_

_target_: icl.data.local.Files
eval: null  # the file of questions (required)
train: null  # the file of demonstrations; null holds out a share of eval
encoding: null  # of text files, such as cp1251; null detects UTF-8, UTF-16 and Windows-1252
sheet: null  # of a workbook; null is the first with questions
