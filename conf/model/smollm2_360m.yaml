defaults:
  - hf
  - _self_

name: HuggingFaceTB/SmolLM2-360M
label: smollm2_360m
