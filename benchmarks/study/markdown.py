"""The tables of docs/study.md and docs/study-labels.md."""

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
from benchmarks.study.claims import (
    CLAIMS,
    MOST_THAT_FIT,
    RANDOM,
    STATEMENTS,
    Outcome,
    judge_claim,
    judge_part,
)
from benchmarks.study.tables import DATASETS, LARGE, MODELS, SMALL_MODELS, Effect, Tables

MEASURES = {"f1": "F1", "em": "EM"}
PAPERS_K = (1, 2, 4, 8, 16)


def claims_tables(tables: Tables) -> list[str]:
    return [table(tables) for table in (verdicts, effects, scores_by_k, shuffle, beside_gpt2)]


def labels_tables(tables: Tables) -> list[str]:
    return [beside_min_et_al(tables), random_labels(tables)]


def verdicts(tables: Tables) -> str:
    columns = [(LARGE, measure) for measure in MEASURES] + [(m, "f1") for m in SMALL_MODELS]
    rows = []
    for number, parts in CLAIMS.items():
        outcomes = [judge_claim([judge_part(p, tables, *each) for p in parts]) for each in columns]
        texts = (_bold(o.capitalize(), o in (Outcome.HOLDS, Outcome.FAILS)) for o in outcomes)
        rows.append([f"{number}. {STATEMENTS[number]}", *texts])
    return _table(["Claim", *(f"{MODELS[m]}, {MEASURES[measure]}" for m, measure in columns)], rows)


def effects(tables: Tables) -> str:
    rows = []
    for number, parts in CLAIMS.items():
        for part in parts:
            f1, em, logprob = (part.effect(tables, LARGE, name) for name in (*MEASURES, "logprob"))
            in_f1, in_em = (judge_part(part, tables, LARGE, name) for name in MEASURES)
            outcome = in_f1 if in_f1 is in_em else f"{in_f1}; in EM, {in_em}"
            about = [str(number), DATASETS[part.dataset], part.name(LARGE), str(f1.seeds)]
            rows.append([*about, _effect(f1), _effect(em), outcome, _effect(logprob, 2)])
    header = ["Claim", "Data", "Difference", "Seeds", "F1", "EM", "Outcome", "Log-probability"]
    return _table(header, rows)


def shuffle(tables: Tables) -> str:
    studies = {"No answer stays": "large_squad_answers", "A plain shuffle": "large_squad_shuffle"}
    rows = []
    for name, study in studies.items():
        f1, em = (tables.effect(study, "permute", "gold", measure) for measure in MEASURES)
        rows.append([name, str(f1.seeds), _effect(f1), _effect(em)])
    return _table(["permute − gold", "Seeds", *MEASURES.values()], rows)


def beside_gpt2(tables: Tables) -> str:
    study, rows = "large_and_small", []
    for difference in (("gold", "no_demos"), ("permute", "gold")):
        for measure, name in (MEASURES | {"judged": "Judged"}).items():
            own = [tables.effect(study, *difference, measure, model=m) for m in (LARGE, "gpt2")]
            between = tables.between(study, *difference, measure)
            rows.append([" − ".join(difference), name, *map(_effect, (*own, between))])
    return _table(["Difference", "Measure", "GPT-2 Large", "GPT-2", "Large − GPT-2"], rows)


def scores_by_k(tables: Tables) -> str:
    lines = [("squad", "gold", [k for k in PAPERS_K if k <= MOST_THAT_FIT])]
    lines += [("nq", name, list(PAPERS_K)) for name in ("gold", "permute", *RANDOM)]
    rows = []
    for measure, label in MEASURES.items():
        for dataset, name, shown in lines:
            cells = [tables.cell(f"large_{dataset}_k", LARGE, name, k) for k in shown]
            columns = [measure, f"{measure}_low", f"{measure}_high"]
            scores = ["{:.1f} [{:.1f}, {:.1f}]".format(*cell[columns]) for cell in cells]
            blanks = [""] * (len(PAPERS_K) - len(shown))
            rows.append([label, DATASETS[dataset], name, *scores, *blanks])
    return _table(["", "Data", "Answers", *(f"k={k}" for k in PAPERS_K)], rows)


def beside_min_et_al(tables: Tables) -> str:
    settings = [(model, method) for model in SMALL_MODELS for method in METHODS]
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
            pairs = [with_labels(tables, model, dataset, method) for model in SMALL_MODELS]
            rows.append([DATASETS[dataset], method, *(_effect(e) for pair in pairs for e in pair)])
    columns = [
        f"{name}: {c}" for name in SMALL_MODELS.values() for c in ("gold − none", "random − gold")
    ]
    return _table(["Data", "Method", *columns], rows)


def _over_models(pairs: Sequence[Pair]) -> Pair:
    return Pair(*map(mean_of_dependent, zip(*pairs, strict=True)))


def _effect(effect: Effect, digits: int = 1) -> str:
    mean, low, high = (_signed(x, digits) for x in (effect.difference, effect.low, effect.high))
    text = f"{mean} [{low}, {high}]"
    if effect.verdict in ("helps", "hurts", "higher", "lower", "equivalent"):
        return f"**{text} {effect.verdict}**"
    return text + " within the margin" * effect.is_within_margin


def _signed(value: float, digits: int) -> str:
    return f"{value:+.{digits}f}".replace("-", "−")


def _bold(text: str, is_bold: bool) -> str:
    return f"**{text}**" if is_bold else text


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head, *body = ("| " + " | ".join(row) + " |" for row in (header, *rows))
    return "\n".join([head, "|---" * len(header) + "|", *body])
