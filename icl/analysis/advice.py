"""What it would take to decide an open comparison."""

import math
from collections.abc import Sequence
from dataclasses import replace

from icl.analysis.cells import CellResult
from icl.analysis.notes import Note, OutOfReach, Remark, WouldSettle
from icl.stats.estimate import Estimate
from icl.stats.forecast import Size, fewest_questions, is_bound_by_questions, smallest_size
from icl.stats.looks import BLOCK, LOOKS, next_look
from icl.tasks.measure import Measure


def advise(
    found: Estimate, cells: Sequence[CellResult], measure: Measure, distance: float, family: int
) -> list[Note]:
    if not found.tests:
        return [Remark.ONE_PASSAGE]
    size, available = cells[0].questions_per_seed, _available(found, cells)
    needs_seeds = any(cell.gains_from_seeds for cell in cells)
    sizes = [size or BLOCK, *(larger for larger in (40, 160) if larger > (size or BLOCK))]
    if needs_seeds:
        enough = smallest_size(found, distance, family, available, sizes, measure.scale)
    else:
        enough = fewest_questions(found, distance, family, available, sizes[0])
    if enough and not found.is_partial:  # nothing is known of a class that was not asked
        return [_priced(enough, cells, available)]
    settled_seeds = found.seeds if found.looks > 1 else 0
    has_more = (1 if found.is_partial else 2) * found.questions < available
    if has_more and settled_seeds < LOOKS[-1]:
        # A small sample's mean and spread may be far from the truth, so it cannot show that
        # settling on all of the questions would fail.
        seeds = next_look(max(int(min(2 * available / sizes[0], LOOKS[-1])), settled_seeds))
        if not needs_seeds:
            seeds = math.ceil(min(available / sizes[0], LOOKS[-1]))
        return [replace(_priced(Size(seeds, sizes[0]), cells, available), is_a_guess=True)]
    if found.is_partial:
        return []
    is_too_small = is_bound_by_questions(found, distance / 2, family, available)
    ends = [end for case in (found, *(found.extremes or ())) for end in case.interval]
    return [OutOfReach((min(ends), max(ends)), int(available) if is_too_small else None)]


def _available(found: Estimate, cells: Sequence[CellResult]) -> float:
    """The dataset's size. Where no record states it, a cell without a limit shows it."""
    unstated = math.inf if any(cell.limit < math.inf for cell in cells) else found.questions
    return cells[0].about.questions_available or unstated


def _priced(size: Size, cells: Sequence[CellResult], available: float) -> WouldSettle:
    """At each cell's own recorded cost per answer, less the blocks that it already has."""
    answers, tokens, seconds, money = 0, 0.0, 0.0, 0.0
    for cell in cells:
        done = sum(each.n + each.unanswered for each in cell.totals)
        wanted = size.seeds * size.questions_per_seed
        wanted = wanted if cell.gains_from_seeds else int(min(wanted, available))
        kept = done if cell.questions_per_seed == size.questions_per_seed else 0
        more = max(wanted - kept, 0)
        read = more / done * sum(each.tokens_prompt for each in cell.totals)
        written = more / done * sum(each.tokens_generated for each in cell.totals)
        answers, tokens = answers + more, tokens + read + written
        # Answers that came from the cache say nothing about the model's speed.
        timed = [each for each in cell.totals if each.tokens_computed and each.n]
        speed = sum(t.seconds for t in timed) / sum(t.n for t in timed) if timed else math.nan
        seconds += more * speed if more else 0
        model = cell.about.config.get("model", {})
        prices = model.get("price_in") or 0, model.get("price_out") or 0
        money += (read * prices[0] + written * prices[1]) / 1e6
    known_seconds = None if math.isnan(seconds) else seconds
    needs_seeds = any(cell.gains_from_seeds for cell in cells)
    return WouldSettle(
        *size, answers, round(tokens), known_seconds, money or None, is_drawn=needs_seeds
    )
