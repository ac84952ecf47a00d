# The pool questions nearest to the query by BM25, nearest first. Needs the extra bm25.
defaults:
  - _order
  - _self_

_target_: icl.prompting.neighbours.Bm25Selection
