defaults:
  - hf
  - _self_

name: EleutherAI/pythia-6.9b
label: pythia_6_9b
