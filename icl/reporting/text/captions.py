"""How a result was measured, in the words of a caption."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from icl.analysis.cells import CellResult
from icl.reporting.text.quantities import count, listing, number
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
    used = (_fact(cell, "method") for cell in cells)
    methods = [method for method in dict.fromkeys(used) if method in METHODS]
    if len(methods) == 1:
        return f"A prediction is {METHODS[methods[0]]} (method {methods[0]})."
    return f"The methods of choosing are {listing(map(str, methods))}." if methods else ""


def _sample(cells: Sequence[CellResult]) -> str:
    seeded = [cell for cell in cells if cell.k] or cells
    seeds = _between([len(cell.counted) for cell in seeded], "seed")
    questions = _between([cell.size[0] for cell in seeded], "question")
    if copies := max(cell.size[1] for cell in seeded):
        several = "up to " if len({cell.size[1] for cell in seeded}) > 1 else ""
        questions += f", of which {several}{copies:,} repeat{'s' if copies == 1 else ''} another"
    if not (sizes := [size for cell in seeded if (size := cell.questions_per_seed)]):
        return f"{seeds}, {'on' if seeds == '1 seed' else 'each on the same'} {questions}."
    text = f"{seeds}, each with its own block of about {_between(sizes, 'question')}"
    text = f"{text} (in all {questions})." if copies else f"{text} ({questions} in all)."
    if len(sizes) < len(seeded):
        text = f"{seeds}, on {questions}, in some cells a block for each seed."
    if any(cell.is_sequential for cell in cells):
        text += " Seeds were added while a verdict was open; the intervals allow for that stopping."
    return text


def has_labels(cell: CellResult) -> bool:
    """Whether all questions have the same choices, so that their shares mean something."""
    return _fact(cell, "majority") is not None or bool(_fact(cell, "labels"))


def _fact(cell: CellResult, name: str) -> object:
    """What a choice task says of its answers. A seed that has none says nothing."""
    answered = (record.totals for record in cell.records.values() if record.predicted)
    return next((totals.further.get(name) for totals in answered), None)


def predicted(cell: CellResult) -> Counter[str]:
    return sum((record.predicted for record in cell.records.values()), Counter[str]())


def gold_labels(cell: CellResult) -> Counter[str]:
    """How often each label is the right one. Only a pooled measure keeps the labels."""
    pooled = (own.answered() for measure, own in cell.answers.items() if measure.pooled)
    return next((Counter(own.scores[:, 0]) for own in pooled), Counter())


def levels_of(cell: CellResult, measure: Measure) -> dict[str, float]:
    """What a choice task scores without a model: by `chance`, and by the `majority` label."""
    if not (measure.is_pass_or_fail and predicted(cell)):
        return {}
    totals = [each for each in cell.totals if each.n]
    sizes, levels = [each.n for each in totals], {}
    for name in ("chance", "majority"):
        if all(name in each.further for each in totals):
            levels[name] = fmean([each.further[name] for each in totals], sizes)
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
