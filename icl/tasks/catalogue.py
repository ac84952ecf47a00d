"""The built-in tasks and their measures, by the names under which records store them."""

from icl.tasks.choice import Choice
from icl.tasks.long_answer import LongAnswer
from icl.tasks.measure import LOGPROB
from icl.tasks.reasoning import Reasoning
from icl.tasks.short_answer import EM, F1, ShortAnswer
from icl.tasks.task import Task

TASKS: dict[str, type[Task]] = {
    task.shape.value: task for task in (ShortAnswer, Choice, Reasoning, LongAnswer)
}
BUILT_IN = {each.name: each for task in TASKS.values() for each in task.scored_by}
BUILT_IN[LOGPROB.name] = LOGPROB
# No user's measure or metric may have these names, because readers of a record go by them. Others,
# such as `accuracy`, were free in the first release, and are taken only where the task has them.
RESERVED_NAMES = frozenset(
    {EM.name, F1.name, LOGPROB.name} | {name for name, each in BUILT_IN.items() if each.pooled}
)
