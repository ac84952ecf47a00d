defaults:
  - hf
  - _self_

name: HuggingFaceTB/SmolLM2-135M
label: smollm2_135m
