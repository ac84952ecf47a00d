# @package _global_
# Your own prompt, sent as it is written. docs/own-prompt.md explains it.
defaults:
  - override /k: "0"

prompt:
  _target_: icl.prompting.files.prompt_file.PromptFile
  path: null  # a text (.md, .txt), or chat messages (.json, .yaml); required
  answer: null  # how a drawn demonstration's answer is written, with {{answer}}; null is bare, or JSON with task.field
  without: []  # parts to leave out, by number; dry_run=true lists them
  keep: []  # parts that trim never cuts
