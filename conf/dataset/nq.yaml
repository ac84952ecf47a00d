# NQ-open: search queries, closed-book.
defaults:
  - _preset
  - _self_

label: nq
folder: nq
name: google-research-datasets/nq_open
