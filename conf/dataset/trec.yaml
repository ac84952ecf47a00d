# TREC: the kind of answer that a question asks for.
defaults:
  - _preset
  - _self_
  - override /task@_global_.task: choice
  - override /prompt@_global_.prompt: answer_type

label: trec
folder: trec
name: CogComp/trec
revision: refs/convert/parquet  # the main branch holds a loading script, which is never run
eval_split: test
question_column: text
answer_column: coarse_label
labels: [abbreviation, entity, description, human, location, number]
