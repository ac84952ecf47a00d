"""Signs that data which is run as short answers was meant for another task."""

import re
from statistics import fmean

from icl.types import Dataset

_SAMPLE = 500
_MANY = 0.1  # of the questions
_FEW_LABELS = 10
_WORKED = re.compile(r"####|\\boxed|[Tt]he answer is|\d *= *\S?\d")


def sign_of_another_task(dataset: Dataset, budget: int) -> str | None:
    """A sentence that names the task to use. `budget` is the tokens that a reply may take."""
    # Each question is judged by its shortest gold answer, since any one of them is enough.
    golds = [min(each.answers, key=len) for each in dataset.questions[:_SAMPLE] if each.answers]
    if not golds:
        return None
    is_worked = fmean(bool(_WORKED.search(gold)) for gold in golds) > 0.5
    better = "task=reasoning" if is_worked else "task=long_answer"
    if fmean("\n" in gold.strip() for gold in golds) > _MANY:
        return (
            f"Many gold answers of {dataset.name} span lines, and a short answer ends at its "
            f"first line break. Use {better}."
        )
    if fmean(len(gold.encode()) / 4 > budget for gold in golds) > _MANY:  # four bytes a token
        return (
            f"Many gold answers of {dataset.name} are longer than the {budget} tokens that a "
            f"reply may take. Use {better}, or raise model.max_new_tokens."
        )
    golds += [each.answers[0] for each in dataset.pool[:_SAMPLE] if each.answers]
    if len(distinct := set(golds)) <= min(_FEW_LABELS, len(golds) / 4):
        return (
            f"{dataset.name} has only the answers {sorted(distinct)!r:.120}. If they are labels, "
            "use task=choice, which compares their likelihoods."
        )
    return None
