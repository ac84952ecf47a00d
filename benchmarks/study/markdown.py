"""The tables of docs/study.md."""

from collections.abc import Iterable, Sequence

from benchmarks.study.carry_over import (
    CLASSIFICATION,
    METHODS,
    MIN_ET_AL,
    Pair,
    mean_of_dependent,
    with_classes,
    with_labels,
)
from benchmarks.study.claims import CLAIMS, STATEMENTS, Outcome, judge_claim, judge_part
from benchmarks.study.tables import DATASETS, MODELS, Effect, Tables


def all_tables(tables: Tables) -> list[str]:
    return [
        verdicts(tables),
        *(effects(tables, model) for model in MODELS),
        beside_min_et_al(tables),
        random_labels(tables),
    ]


def verdicts(tables: Tables) -> str:
    rows = []
    for number, parts in CLAIMS.items():
        outcomes = [judge_claim([judge_part(p, tables, m) for p in parts]) for m in MODELS]
        texts = (_bold(o.capitalize(), o in (Outcome.HOLDS, Outcome.FAILS)) for o in outcomes)
        rows.append([f"{number}. {STATEMENTS[number]}", *texts])
    return _table(["Claim", *MODELS.values()], rows)


def effects(tables: Tables, model: str) -> str:
    rows = []
    for number, parts in CLAIMS.items():
        for part in parts:
            f1, em, logprob = (part.effect(tables, model, name) for name in ("f1", "em", "logprob"))
            about = [str(number), DATASETS[part.dataset], part.name, str(f1.seeds)]
            figures = [
                _effect(f1),
                judge_part(part, tables, model),
                _effect(em),
                _effect(logprob, 2),
            ]
            rows.append(about + figures)
    header = ["Claim", "Data", "Difference", "Seeds", "F1", "Outcome", "EM", "Log-probability"]
    return _table(header, rows)


def beside_min_et_al(tables: Tables) -> str:
    settings = [(model, method) for model in MODELS for method in METHODS]
    classes = [with_classes(tables, model, method) for model, method in settings]
    choices = [with_labels(tables, model, "arc_easy", method) for model, method in settings]
    rows = [
        [kind, _signed(theirs, 1), *map(_effect, reversed(_over_models(ours)))]
        for (kind, theirs), ours in zip(MIN_ET_AL.items(), (classes, choices), strict=True)
    ]
    return _table(["", "Random − gold, Min et al.", "Here", "Gold − none, here"], rows)


def random_labels(tables: Tables) -> str:
    rows = []
    for dataset in (*CLASSIFICATION, "arc_easy"):
        for method in METHODS:
            pairs = [with_labels(tables, model, dataset, method) for model in MODELS]
            rows.append([DATASETS[dataset], method, *(_effect(e) for pair in pairs for e in pair)])
    columns = [f"{name}: {c}" for name in MODELS.values() for c in ("gold − none", "random − gold")]
    return _table(["Data", "Method", *columns], rows)


def _over_models(pairs: Sequence[Pair]) -> Pair:
    return Pair(*map(mean_of_dependent, zip(*pairs, strict=True)))


def _effect(effect: Effect, digits: int = 1) -> str:
    mean, low, high = (_signed(x, digits) for x in (effect.difference, effect.low, effect.high))
    text = f"{mean} [{low}, {high}]"
    if effect.verdict in ("helps", "hurts", "equivalent"):
        return f"**{text} {effect.verdict}**"
    return text + " within the margin" * effect.is_within_margin


def _signed(value: float, digits: int) -> str:
    return f"{value:+.{digits}f}".replace("-", "−")


def _bold(text: str, is_bold: bool) -> str:
    return f"**{text}**" if is_bold else text


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head, *body = ("| " + " | ".join(row) + " |" for row in (header, *rows))
    return "\n".join([head, "|---" * len(header) + "|", *body])
