# Adds the measure `judged`. It has the settings of model=hf. See docs/judge.md.
defaults:
  - /model/hf@_here_
  - _common
