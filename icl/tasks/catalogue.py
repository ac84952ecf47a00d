"""The built-in measures, by the names under which records store them."""

from icl.tasks import short_answer
from icl.tasks.measure import LOGPROB
from icl.tasks.mistakes import KINDS, has_mistakes, kind_of_mistake

__all__ = ["BUILT_IN", "KINDS", "RELEASED_MAIN", "has_mistakes", "kind_of_mistake"]

BUILT_IN = {measure.name: measure for measure in (*short_answer.MEASURES, LOGPROB)}
RELEASED_MAIN = short_answer.F1  # what leads a study whose records do not say
