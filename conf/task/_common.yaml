# Keys of every task. docs/tasks.md explains them.
stop: null  # strings that end the reply; null is the end of the line, or else the next example
pattern: null  # a regular expression that finds the answer in the reply
budget: 32  # the default of model.max_new_tokens
system: Reply with the answer alone, in as few words as possible.  # the default of prompt.system
