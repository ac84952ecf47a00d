# Keys of every task. docs/tasks.md explains them.
stop: null  # strings that end the reply; null is the end of the line, or else the next example
pattern: null  # a regular expression that finds the answer in the reply
field: null  # the answer is this field of a reply in JSON; dots reach into it
budget: ${icl.budget:32,${.field}}  # the default of model.max_new_tokens; at least 256 with a field
system: Reply with the answer alone, in as few words as possible.  # the default of prompt.system
