"""The headlines as the terminal and the page both show them: lines, in sections."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from icl.analysis.between import Between
from icl.analysis.comparisons import SMALLER_K, Comparison
from icl.analysis.notes import Remark, WouldSettle
from icl.reporting.commands import Command, chained
from icl.reporting.next_steps import need_of
from icl.reporting.text import sentences
from icl.reporting.text.notes import A_GUESS, say
from icl.reporting.text.quantities import count, difference
from icl.reporting.text.subjects import ks_of
from icl.stats.verdicts import Verdict
from icl.storage.manifest import Stop
from icl.tasks.measure import Measure

MORE_DEMOS = "Do more demonstrations help?"


class Line(NamedTuple):
    """One headline."""

    name: str
    against: str
    comparison: Comparison | Between
    commands: Sequence[Command]  # that would settle it

    @property
    def verdict(self) -> str:
        """Between two variants, helps and hurts would mislead."""
        verdict = self.comparison.headline.verdict
        is_between = isinstance(self.comparison, Between)
        return "differs" if is_between and verdict in sentences.DIFFERENT else verdict or ""

    @property
    def meaning(self) -> str:
        """Which way two variants differ."""
        if isinstance(self.comparison, Between) and self.verdict == "differs":
            return sentences.between_sentence([self.comparison])
        return ""

    @property
    def difference(self) -> str:
        return difference(self.comparison.headline, self.comparison.measure)

    @property
    def ks(self) -> str:
        """Empty where its name or its baseline already says."""
        ks = ks_of(self.comparison)
        if self.comparison.baseline == SMALLER_K or ks == [0]:
            return ""
        return f"{'mean over' if ks[1:] else 'at'} k={','.join(map(str, ks))}"

    @property
    def sample(self) -> str:
        found = self.comparison.headline.estimate
        return (
            f"{count(found.seeds, 'seed')}, {count(found.questions, 'question')}" if found else ""
        )

    @property
    def need(self) -> WouldSettle | None:
        return need_of(self.comparison.headline)

    @property
    def provisos(self) -> str:
        """The least that has to be said with its verdict."""
        return "; ".join(sentences.provisos([self.comparison]))

    @property
    def remarks(self) -> str:
        """Its notes, but for its cost and for those that the panel's cautions explain."""
        comparison, found = self.comparison, self.comparison.headline.estimate
        notes = [n for n in comparison.headline.notes if n not in (Remark.ONE_DRAW, self.need)]
        texts = ["gold gains too little" if n is Remark.NO_GAIN else say(n) for n in notes]
        if self.verdict == Verdict.INCONCLUSIVE:
            is_clear = found and found.interval[0] * found.interval[1] > 0
            if is_clear and not comparison.headline.is_withheld:
                texts.insert(0, "clear of 0, but not once corrected for the number of comparisons")
            if self.need and self.need.is_a_guess:
                texts.append(A_GUESS)
            is_main = isinstance(comparison, Comparison) and comparison.is_main
            stop = comparison.headline.pairs[0].cell.stopped
            if is_main and stop and stop is not Stop.SETTLED:
                texts.insert(0, say(stop))
        return "; ".join(texts)


@dataclass(frozen=True)
class Section:
    """The headlines of a model on a dataset, or between some variants, in one measure."""

    title: str
    measure: Measure
    design: str
    lines: list[Line]
    more: dict[str, list[Line]]  # lesser questions, by their title
    cautions: list[str]
    scores: str = ""


class NextStep(NamedTuple):
    """What settles all of the open headlines."""

    verdicts: int
    commands: list[Command]
    cost: str
    doubtful: int  # verdicts that may stay open all the same

    def __str__(self) -> str:
        return chained(self.commands)


@dataclass(frozen=True)
class Findings:
    measure: Measure | None  # None where each panel has its own leading measure
    summary: list[str]
    panels: list[Section]
    between: list[Section]
    next_step: NextStep | None

    @property
    def lines(self) -> list[Line]:
        return lines_of([*self.panels, *self.between])

    @property
    def open_lines(self) -> list[Line]:
        return [line for line in self.lines if line.verdict == Verdict.INCONCLUSIVE]

    def sentences(self) -> Iterator[str]:
        yield from self.summary
        for section in (*self.panels, *self.between):
            yield from (f"{section.title}: {each}" for each in section.cautions or [section.design])


def lines_of(sections: Iterable[Section]) -> list[Line]:
    return [line for section in sections for line in section.lines]
