"""The paper's seven claims, and the rules of docs/study-design.md that decide them."""

from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import NamedTuple

from benchmarks.study.tables import LARGE, Effect, Tables

MOST_DEMONSTRATIONS = 16
MOST_THAT_FIT = 4  # the largest of the paper's values of k that GPT-2's window holds on SQuAD
RANDOM = ("random_word", "random_string")
INPUTS = ("repeat", "insert")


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
    def is_k_on_squad(self) -> bool:
        return (self.dataset, self.baseline) == ("squad", "k=2")

    def name(self, model: str) -> str:
        if self.baseline != "k=2":
            return f"{self.perturbation} − {self.baseline}"
        k = MOST_THAT_FIT if self.is_k_on_squad and model == LARGE else MOST_DEMONSTRATIONS
        return f"{self.perturbation}, k={k} − k=2"

    def study(self, model: str) -> str:
        """The study that the design names for this part."""
        if self.is_k_on_squad:
            return "large_squad_k" if model == LARGE else "squad_k"
        if model != LARGE:
            return f"{self.dataset}_{'gpt2' if model == 'gpt2' else 'smol'}"
        if self.dataset == "nq":
            return "large_nq_random" if self.perturbation in RANDOM else "large_nq_permute"
        return "large_squad_inputs" if self.perturbation in INPUTS else "large_squad_answers"

    def effect(self, tables: Tables, model: str, measure: str = "f1") -> Effect:
        study = self.study(model)
        return tables.effect(study, self.perturbation, self.baseline, measure, model=model)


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
    5: [Part("squad", name, "gold", barely_loses) for name in INPUTS],
    6: [Part("nq", name, "k=2", gains) for name in ("gold", "permute")]
    + [Part("nq", name, "k=2", does_not_gain) for name in RANDOM],
    7: [Part("squad", "gold", "k=2", gains)],
}


def judge_part(part: Part, tables: Tables, model: str, measure: str = "f1") -> Outcome:
    if part.baseline == "k=2" and not _window_shows_half(part, tables, model):
        return Outcome.UNTESTABLE
    return part.rule(part.effect(tables, model, measure))


def judge_claim(parts: Sequence[Outcome]) -> Outcome:
    if len(set(parts)) == 1:
        return parts[0]
    return Outcome.FAILS if Outcome.FAILS in parts else Outcome.OPEN


def _window_shows_half(part: Part, tables: Tables, model: str) -> bool:
    # GPT-2 Large has GPT-2's tokenizer and window.
    model = "gpt2" if model == LARGE else model
    cell = tables.cell(part.study(model), model, "gold", MOST_DEMONSTRATIONS)
    return bool(cell.k_shown >= MOST_DEMONSTRATIONS / 2)
