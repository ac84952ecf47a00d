"""How a result was measured, in the words of a caption."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from icl.analysis.cells import CellResult
from icl.reporting.spelling import count, listing, number
from icl.tasks.measure import Measure

METHODS = {
    "direct": "the likeliest choice after the prompt",
    "channel": "the choice after which the input is likeliest",
    "calibrated": "the likeliest choice, relative to its likelihood after content-free inputs",
    "generate": "the choice that the model’s written reply names",
}


def design_of(cells: Sequence[CellResult]) -> str:
    """The seeds and questions behind these cells, and how they chose, as whole sentences."""
    return f"{_sample(cells)} {method_in_words(cells)}".strip()


def method_in_words(cells: Sequence[CellResult]) -> str:
    """As the records have it: a model without likelihoods is asked otherwise than was set."""
    used = (cell.totals[0].further.get("method") for cell in cells if cell.first.predicted)
    methods = [method for method in dict.fromkeys(used) if method in METHODS]
    if len(methods) == 1:
        return f"A prediction is {METHODS[methods[0]]} (method {methods[0]})."
    return f"The methods of choosing are {listing(map(str, methods))}." if methods else ""


def _sample(cells: Sequence[CellResult]) -> str:
    seeded = [cell for cell in cells if cell.k] or cells
    seeds = _between([len(cell.draws) for cell in seeded], "seed")
    questions = _between([questions_in(cell) for cell in seeded], "question")
    if not (sizes := [size for cell in seeded if (size := cell.questions_per_seed)]):
        return f"{seeds}, {'on' if seeds == '1 seed' else 'each on the same'} {questions}."
    text = f"{seeds}, each with its own block of about {_between(sizes, 'question')}"
    text = f"{text} ({questions} in all)."
    if len(sizes) < len(seeded):
        text = f"{seeds}, on {questions}, in some cells a block for each seed."
    if any(cell.is_sequential for cell in cells):
        text += " Seeds were added while a verdict was open; the intervals allow for that stopping."
    return text


def questions_in(cell: CellResult) -> int:
    return max((found.questions for found in cell.scores.values()), default=0)


def has_labels(cell: CellResult) -> bool:
    """Whether all questions have the same choices, so that their shares mean something."""
    return bool(cell.first.predicted) and "majority" in cell.totals[0].further


def predicted(cell: CellResult) -> Counter[str]:
    return sum((draw.predicted for draw in cell.draws.values()), Counter[str]())


def gold_labels(cell: CellResult) -> Counter[str]:
    """How often each label is the right one. Only a pooled measure keeps the labels."""
    pooled = (own for measure, own in cell.answers.items() if measure.pooled)
    return next((Counter(own.scores[:, 0]) for own in pooled), Counter())


def levels_of(cell: CellResult, measure: Measure) -> dict[str, float]:
    """What a choice task scores without a model: by `chance`, and by the `majority` label."""
    if not (measure.is_pass_or_fail and cell.first.predicted):
        return {}
    sizes, levels = [each.n for each in cell.totals], {}
    for name in ("chance", "majority"):
        if all(name in each.further for each in cell.totals):
            levels[name] = fmean([each.further[name] for each in cell.totals], sizes)
    # A small block's commonest label is commoner there than it is over all of the questions.
    if cell.questions_per_seed and levels.pop("majority", None) and (golds := gold_labels(cell)):
        levels["majority"] = 100 * max(golds.values()) / golds.total()
    return levels


def levels_in_words(cell: CellResult, measure: Measure) -> str:
    levels = levels_of(cell, measure)
    ways = {"chance": "by guessing (chance)", "majority": "with the commonest label (majority)"}
    scores = [f"{number(level)} {ways[name]}" for name, level in levels.items()]
    return f"Without a model, the {measure.label} is {listing(scores)}." if scores else ""


def _between(values: Sequence[int], noun: str) -> str:
    low, high = min(values), max(values)
    return count(low, noun) if low == high else f"{low:,} to {high:,} {noun}s"
