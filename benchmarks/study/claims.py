"""The paper's seven claims, and the rules of docs/study-design.md that decide them."""

from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import NamedTuple

from benchmarks.study.tables import Effect, Tables

MOST_DEMONSTRATIONS = 16
RANDOM = ("random_word", "random_string")


class Outcome(StrEnum):
    HOLDS = "holds"
    FAILS = "fails"
    OPEN = "open"
    UNTESTABLE = "untestable"


def _outcome(holds: bool, fails: bool) -> Outcome:
    return Outcome.HOLDS if holds else Outcome.FAILS if fails else Outcome.OPEN


def gains(effect: Effect) -> Outcome:
    return _outcome(effect.verdict == "helps", effect.verdict in ("hurts", "equivalent"))


def does_not_gain(effect: Effect) -> Outcome:
    return _outcome(effect.verdict in ("hurts", "equivalent"), effect.verdict == "helps")


def loses(effect: Effect) -> Outcome:
    return _outcome(effect.verdict == "hurts", effect.verdict in ("helps", "equivalent"))


def barely_loses(effect: Effect) -> Outcome:
    return _outcome(effect.verdict == "helps" or effect.is_within_margin, effect.verdict == "hurts")


class Part(NamedTuple):
    dataset: str
    perturbation: str
    baseline: str
    rule: Callable[[Effect], Outcome]

    @property
    def name(self) -> str:
        if self.baseline == "k=2":
            return f"{self.perturbation}, k={MOST_DEMONSTRATIONS} − k=2"
        return f"{self.perturbation} − {self.baseline}"

    def effect(self, tables: Tables, model: str, measure: str = "f1") -> Effect:
        return tables.effect(model, self.dataset, self.perturbation, self.baseline, measure)


STATEMENTS = {
    1: "Gold demonstrations beat none, on NQ and SQuAD",
    2: "Permuting the answers barely hurts, on NQ and SQuAD",
    3: "On NQ, random words and strings cancel the gain",
    4: "On SQuAD, random words and spans do not hurt",
    5: "On SQuAD, repeating and inserting a sentence do not hurt",
    6: "On NQ, gold and permuted answers improve with k, and random ones do not",
    7: "On SQuAD, k=16 is best",
}
CLAIMS = {
    1: [Part(dataset, "gold", "no_demos", gains) for dataset in ("nq", "squad")],
    2: [Part(dataset, "permute", "gold", barely_loses) for dataset in ("nq", "squad")],
    3: [
        Part("nq", name, baseline, rule)
        for name in RANDOM
        for baseline, rule in (("gold", loses), ("no_demos", does_not_gain))
    ],
    4: [Part("squad", name, "gold", barely_loses) for name in RANDOM],
    5: [Part("squad", name, "gold", barely_loses) for name in ("repeat", "insert")],
    6: [Part("nq", name, "k=2", gains) for name in ("gold", "permute")]
    + [Part("nq", name, "k=2", does_not_gain) for name in RANDOM],
    7: [Part("squad", "gold", "k=2", gains)],
}


def judge_part(part: Part, tables: Tables, model: str) -> Outcome:
    if part.baseline == "k=2":
        shown = tables.demonstrations_shown(model, part.dataset, MOST_DEMONSTRATIONS)
        if shown < MOST_DEMONSTRATIONS / 2:
            return Outcome.UNTESTABLE
    return part.rule(part.effect(tables, model))


def judge_claim(parts: Sequence[Outcome]) -> Outcome:
    if set(parts) == {Outcome.UNTESTABLE}:
        return Outcome.UNTESTABLE
    return _outcome(set(parts) == {Outcome.HOLDS}, Outcome.FAILS in parts)
