# Adds the measure `judged`. It has the settings of model=openai. See docs/judge.md.
defaults:
  - /model/openai@_here_
  - _common
