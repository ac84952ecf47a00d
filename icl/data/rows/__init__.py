"""From rows to examples: `layout` gives the columns their roles, and `examples` applies it."""
