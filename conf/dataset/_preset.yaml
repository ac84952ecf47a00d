# A hub dataset that can also be read from a local folder.
defaults:
  - hub
  - _self_

_target_: icl.data.hub.HubOrFolder
data_dir: ${data_dir}  # if set, read <data_dir>/<folder>/{train,eval}.* and not the hub
