# NQ-open: search queries, closed-book.
defaults:
  - hub
  - _self_

_target_: icl.data.hub.HubOrFolder
label: nq
name: google-research-datasets/nq_open
data_dir: ${data_dir}  # if set, read <data_dir>/<folder>/{train,eval}.* and not the hub
folder: nq
