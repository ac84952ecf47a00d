"""The spread over seeds, in a sentence."""

from icl.analysis.cells import Panel
from icl.reporting.spread import spread_of
from icl.reporting.text.quantities import number
from icl.tasks.measure import Measure


def spread_sentence(panel: Panel, measure: Measure) -> str:
    """Of gold at its largest k. It is empty where the seeds do not differ."""
    cell = max((c for c in panel.cells if c.is_gold), key=lambda cell: cell.k, default=None)
    if not (cell and (found := spread_of(cell, measure)) and found.std):
        return ""
    kind = "orders" if "selection.ids" in cell.settings else "draws"
    size = f", on about {cell.questions_per_seed} questions each" if cell.questions_per_seed else ""
    worst, best, std, own = (
        number(each, measure) for each in (found.worst, found.best, found.std, found.draw_std)
    )
    cause = f"of which about {own} is the {kind}’ own and the rest is chance in the questions"
    if not round(found.draw_std, 1):
        cause = "which chance in the questions explains"
    return (
        f"{len(cell.counted)} {kind} at k={cell.k} score from {worst} (seed {found.worst_seed}) to "
        f"{best} (seed {found.best_seed}){size}. Their SD is {std}, {cause}."
    )
