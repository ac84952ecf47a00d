# SciTLDR: one-sentence summaries of papers' abstracts.
defaults:
  - _preset
  - _self_
  - override /task@_global_.task: long_answer
  - override /prompt@_global_.prompt: summary

label: scitldr
folder: scitldr
name: allenai/scitldr
revision: refs/convert/parquet  # the main branch holds a loading script, which is never run
config: Abstract
eval_split: test
id_column: paper_id
context_column: source
answer_column: target
