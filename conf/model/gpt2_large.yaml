defaults:
  - hf
  - _self_

name: openai-community/gpt2-large
label: gpt2_large
