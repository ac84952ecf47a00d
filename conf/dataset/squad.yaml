# SQuAD 1.1: questions on Wikipedia passages.
defaults:
  - hub
  - _self_

_target_: icl.data.hub.HubOrFolder
label: squad
name: rajpurkar/squad
config: plain_text
data_dir: ${data_dir}  # if set, read <data_dir>/<folder>/{train,eval}.* and not the hub
folder: squad
