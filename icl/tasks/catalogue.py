"""The built-in measures, by the names under which records store them."""

from icl.tasks import short_answer
from icl.tasks.measure import LOGPROB

BUILT_IN = {measure.name: measure for measure in (*short_answer.MEASURES, LOGPROB)}
RELEASED_MAIN = short_answer.F1  # what leads a study whose records do not say
