# Keys of the built-in tasks. A task of your own may use the name `field` for something else.
defaults:
  - _common
  - _self_

field: null  # the answer is this field of a reply in JSON; dots reach into it
budget: ${icl.budget:32,${.field}}  # at least 256 with a field
