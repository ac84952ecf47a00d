# XQuAD in the language of dataset.language: ar, de, el, en, es, hi, ru, th, tr, vi or zh.
defaults:
  - hub
  - _self_

label: xquad.${.language}
name: google/xquad
config: xquad.{language}
train_split: null  # it has none, so a share is held out
