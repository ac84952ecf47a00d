# Any dataset on the Hugging Face hub.
defaults:
  - _columns
  - _self_

_target_: icl.data.hub.Hub
name: null  # such as rajpurkar/squad (required)
config: null  # needed where the dataset has several
revision: null  # a branch, tag or commit; null is the latest
train_split: train  # null holds out a share of eval_split
eval_split: validation
