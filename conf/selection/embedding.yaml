# The pool questions nearest to the query by cosine, nearest first. Needs the extra embedding.
defaults:
  - _order
  - _self_

_target_: icl.prompting.neighbours.EmbeddingSelection
encoder: sentence-transformers/all-MiniLM-L6-v2
