"""How much more data would decide a comparison, if its spread stays as it was measured.

With n seeds of m questions each, from a dataset of Q, the variance of the mean is

    s² / n  +  q² / min(n m, Q)  +  a² / (n m)

where s², q² and a² are the variances per seed, per question and per answer. The middle term has a
floor, so a small dataset can leave a comparison open however many seeds are run.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import scipy  # it loads `special`, which is slow, on first use

from icl.stats.estimate import ALPHA, Estimate
from icl.stats.looks import LOOKS, unseen_variance

_LAST_GAINS = 0.15  # once more seeds can remove no more of the variance than this, they are wasted


class Size(NamedTuple):
    seeds: int
    questions_per_seed: int


def distance_to_decide(found: Estimate, margin: float, is_one_sided: bool = False) -> float:
    """An interval decides once it reaches less far than this: to 0, or to the nearer margin."""
    means = [each.mean for each in (found, *(found.extremes or ()))]
    worst = -min(means) if is_one_sided else max(map(abs, means))
    return max(min(means), -max(means), margin - worst)


def smallest_size(
    found: Estimate,
    distance: float,
    comparisons: int,
    available: float,
    block_sizes: Sequence[int],
    unit: float,
) -> Size | None:
    """The first look at which a settling study has about an even chance of a verdict."""
    per_seed, per_answer = found.by_seeds * found.seeds, found.by_answers * found.answers
    per_question = found.by_questions * found.questions
    if found.seeds == 1:  # it cannot tell the two apart, and more seeds may well help
        per_question, per_answer = 0.0, per_question
    level = 1 - ALPHA / 2 / comparisons / len(LOOKS)
    for size in block_sizes:
        for seeds in LOOKS:
            questions = min(seeds * size, available)
            variance = per_seed / seeds + per_answer / (seeds * size)
            variance += per_question / questions + unseen_variance(seeds, unit)
            clusters = found.clusters * questions / found.questions
            df = min(seeds - 1, max(clusters - 1, 1))
            is_more = found.looks == 1 or seeds > found.seeds
            if is_more and scipy.special.stdtrit(df, level) * math.sqrt(variance) < distance:
                return Size(seeds, size)
    return None


def fewest_questions(
    found: Estimate, distance: float, comparisons: int, available: float, block_size: int
) -> Size | None:
    """The same where nothing is drawn. A seed is then a block, and only new questions help."""
    level = 1 - ALPHA / 2 / comparisons / len(LOOKS)
    for seeds in LOOKS:
        questions = min(seeds * block_size, available)
        growth = questions / found.questions
        df = max(found.clusters * growth - 1, 1)
        is_more = found.looks == 1 or growth > 1
        if (
            is_more
            and scipy.special.stdtrit(df, level) * math.sqrt(found.by_questions / growth) < distance
        ):
            return Size(math.ceil(questions / block_size), block_size)
    return None


def is_bound_by_questions(
    found: Estimate, distance: float, comparisons: int, available: float
) -> bool:
    """Whether the interval would be too wide even with endless seeds on all questions."""
    level = 1 - ALPHA / 2 / comparisons / len(LOOKS)
    return bool(
        scipy.special.ndtri(level) * math.sqrt(found.by_questions * found.questions / available)
        > distance
    )


def is_bound_by_unknown_answers(found: Estimate, margin: float, is_one_sided: bool = False) -> bool:
    """Whether the two extremes would disagree on the verdict even with endless seeds."""
    if not found.extremes:
        return False
    low, high = (each.mean for each in found.extremes)
    # Each may still move inwards by about its standard error. An extreme often stays at exactly 0,
    # so the hope of passing 0 has to reach the margin.
    up, down = (each.tests[0].error if each.tests else 0.0 for each in found.extremes)
    may_differ = low > 0 or high < 0 or low + up > margin or high - down < -margin
    return not may_differ and max(-(low + up), 0 if is_one_sided else high - down) >= margin


def has_used_up_its_questions(found: Estimate, distance: float) -> bool:
    """Whether a settling study should give up: its questions recur, and seeds no longer help."""
    if not found.tests or found.is_partial:
        return found.answers >= 2 * found.questions or found.seeds == 1
    if found.seeds > 1 and found.answers < 2 * found.questions:
        return False
    shrinkable = found.by_seeds + found.by_answers
    # The mean itself may still move by about its remaining standard error.
    hope = distance + math.sqrt(shrinkable)
    is_spent = shrinkable < _LAST_GAINS * (shrinkable + found.by_questions)
    return is_spent or is_bound_by_questions(found, hope, 1, found.questions)
