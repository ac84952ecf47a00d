# The model writes one line, scored by exact match and F1.
_target_: icl.tasks.short_answer.ShortAnswer
