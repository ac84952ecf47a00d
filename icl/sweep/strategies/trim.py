"""`trim`: the cells of a prompt without some parts, and the result."""

import logging
import math
from collections.abc import Hashable, Iterator, Set
from typing import Any

import numpy as np

from icl.cells.job import Job
from icl.errors import UserError, require
from icl.prompting.files.parts import messages_without
from icl.prompting.files.prompt_file import PromptFile
from icl.prompting.selection import BalancedSelection, FixedSelection, RandomSelection
from icl.search.steps import Questions, Steps
from icl.search.trimming import AGAIN, FULL, Cut, Trimmed, Trimming, alpha_of
from icl.stats.estimate import Floats
from icl.storage.search_result import CutResult, PartResult, Piece, SearchResult
from icl.sweep.strategies.search import Search, export_of, fit_check, fixed_selection, known
from icl.tasks.agreement import AGREEMENT, agree
from icl.types import Demonstration, QuestionSet

log = logging.getLogger(__name__)

_USUAL_FLIPS = 0.02  # of the answers, by an edit that does not matter


class Trim(Search[Trimmed]):
    key = "trim"

    def begin(self, typed: Job) -> Steps[Trimmed]:
        file = typed.settings.prompt
        if not isinstance(file, PromptFile):
            raise UserError("trim shortens a prompt of your own. Add prompt=file prompt.path=FILE.")
        self.file, self.baseline = file, FULL
        self.selection, self.shown = _one_draw(typed)
        self.tokens = file.part_tokens(typed.settings.model.prompt_tokens)
        # Drawn demonstrations take the place of the file's own.
        replaced = (part.number for part in file.parts if part.is_example and typed.settings.k)
        self.unsent = {*file.without, *replaced}
        removable = {
            part.number: self.tokens[part.number]
            for part in file.parts
            if not part.has_variable and part.number not in self.unsent
        }
        if (last := _last_words(file, removable.keys())) is not None:
            del removable[last]
        sets = QuestionSet.SEARCH, QuestionSet.CONFIRMATION
        search, confirmation = (self.questions(self.job(FULL, of)) for of in sets)
        require(
            bool(removable),
            f"{file.path} has no part that could go, since one with a variable is always kept. Put "
            "a blank line between its rules and its variables. dry_run=true lists the parts.",
        )
        require(
            min(len(set(each.clusters)) for each in (search, confirmation)) > 1,
            f"trim keeps half of the passages or questions aside, and {typed.dataset.name} has too "
            "few for that. It takes a few hundred.",
        )
        fewest = 3 * (len(removable) + 2) * max(map(len, search.blocks.values()))
        require(self.budget.most >= fewest, f"trim needs max_requests of at least {fewest:,} here.")
        self._warn_of_few(confirmation.first(self.budget.most / 6), len(confirmation))
        return Trimming(
            *(removable, search.shuffled(self.settings.search_seed), confirmation),
            *(self.yardstick, self.budget, self.look_at),
            kept=frozenset(file.keep),
            is_agreement=self.measure == AGREEMENT,
        ).steps()

    def settings_of(self, prompt: Hashable) -> dict[str, Any]:
        if isinstance(prompt, frozenset):
            return {**self.selection, "prompt.without": sorted(prompt.union(self.file.without))}
        return {**self.selection, "asking": self.settings.asking + 1} if prompt == AGAIN else {}

    def scores(self, prompt: Hashable, questions: Questions) -> Floats:
        if self.measure != AGREEMENT:
            return super().scores(prompt, questions)
        both = zip(self.lines(prompt, questions), self._agreeing(prompt, questions), strict=True)
        marks = [mark if own else None for own, (_, mark) in both]
        return np.asarray(self.measure.scale * np.array(marks, dtype=float))

    def result_of(self, found: Trimmed) -> SearchResult:
        cut = found.passed.cut if found.passed else FULL
        full, short = (self.job(each, QuestionSet.CONFIRMATION) for each in (FULL, cut))
        cuts = [
            CutResult(
                parts=sorted(test.cut),
                difference=known(test.difference),
                low=known(test.low),
                high=known(test.high),
                questions=test.questions,
                passed=test.passed,
            )
            for test in found.tests
        ]
        confirmed = [each.model_dump(exclude={"parts", "passed"}) for each in cuts if each.passed]
        failed = next((test for test in found.tests if not test.passed), None)
        needed = known(failed.questions_needed) if failed else None
        return SearchResult(
            **self.facts(full, short),
            **(confirmed[-1] if confirmed else {}),
            outcome=found.outcome(frozenset(self.file.keep)),
            baseline="full" if found.repeats_itself else "again",
            look=found.look,
            unknown=deciding.unknown if (deciding := found.passed or failed) else 0,
            **export_of(short, self.shown),
            full_cell_id=self.job(FULL, QuestionSet.SEARCH).cell.id,
            parts=tuple(self._parts(found, cut)),
            pieces=tuple(Piece(role=p.role, text=p.text, part=p.part) for p in self.file.pieces),
            cuts=tuple(cuts),
            more_questions=None if needed is None else self._more_questions(needed),
        )

    def _parts(self, found: Trimmed, cut: Cut) -> Iterator[PartResult]:
        for part in self.file.parts:
            number, measured = part.number, dict[str, Any]()
            if effect := found.effects.get(number):
                alone, (low, high) = Cut({number}), map(known, effect.estimate.interval)
                marks = self._agreeing(alone, effect.questions)
                measured = {"difference": known(effect.estimate.mean), "low": low, "high": high}
                measured |= {"questions": len(effect.questions), "verdict": str(effect.verdict)}
                measured["changed"] = tuple(name for name, mark in marks if mark is False)
                measured["cell_id"] = self.job(alone, QuestionSet.SEARCH).cell.id
            reasons = {
                "variable": part.has_variable,
                "without": number in self.unsent,
                "keep": number in self.file.keep,
                "missed": number in found.restored,
            }
            reason = next((name for name, holds in reasons.items() if holds), None)
            tokens = max(round(self.token_scale * self.tokens[number]), 1)
            facts = {"part": number, "text": part.text, "tokens": tokens}
            is_kept = number not in cut and reason != "without"
            yield PartResult.model_validate(facts | measured | {"kept": is_kept, "reason": reason})

    def _agreeing(
        self, prompt: Hashable, questions: Questions
    ) -> Iterator[tuple[str, bool | None]]:
        """By question id, whether it got the full prompt's answer; None if neither has one."""
        job = self.job(FULL, questions.of)
        asked = (question.id for number in questions.blocks for question in job.blocks[number])
        both = zip(asked, self.lines(FULL, questions), self.lines(prompt, questions), strict=True)
        for name, full, own in both:
            one, other = (row.prediction if row else None for row in (own, full))
            yield name, agree(one, other, job.cell.settings, job.dataset.normalization)

    def _more_questions(self, needed: float) -> int:
        """In the whole file, of which half is kept aside."""
        have = len(self.job(FULL, QuestionSet.CONFIRMATION).questions)
        return max(2 * math.ceil(needed - have), 0)

    def _warn_of_few(self, questions: Questions, available: int) -> None:
        yardstick, size = self.yardstick, len(questions)
        flipped = np.zeros(size)
        count = math.ceil(_USUAL_FLIPS / 2 * size)
        flipped[:: size // count][:count], flipped[1 :: size // count][:count] = 1, -1
        if self.measure == AGREEMENT:
            flipped = -abs(flipped)
        best, usual = (
            -yardstick.bounds(yardstick.unit * each, questions, alpha_of(1))[0]
            for each in (np.zeros(size), flipped)
        )
        if usual > yardstick.margin:
            more = "raise max_requests" if size < available else "add questions"
            log.warning(
                "Too few questions for a margin of %g: %d are kept aside to confirm a cut. They "
                "support a margin of %.1f if it changes no answer, and of %.1f if it changes 2%%. "
                "Set report.margin=%d, or %s.",
                *(yardstick.margin, size, best, usual, math.ceil(usual), more),
            )


def _last_words(file: PromptFile, removable: Set[int]) -> int | None:
    """The part that has to stay, if the prompt could otherwise lose its last user message."""
    end = len(file.written) - 1
    own = [p.part for p in file.pieces if p.message == end and p.part and p.part in removable]
    left = messages_without(file.written, file.pieces, {*own, *file.without})
    return own[-1] if own and len(left) < len(file.messages) else None


def _one_draw(job: Job) -> tuple[dict[str, Any], list[Demonstration]]:
    """The settings that show all questions the same demonstrations, and those for the export."""
    selection, k = job.settings.selection, job.settings.k
    if not k:
        return {}, []
    require(
        isinstance(selection, RandomSelection | BalancedSelection | FixedSelection)
        and selection.order != "shuffled",
        "trim exports one prompt, so all questions must see the same demonstrations. Use "
        "selection=fixed, random or balanced, in an order that is not shuffled.",
    )
    selection.check(job.dataset, k)
    (places,) = selection.choose(job.dataset, job.questions[:1], k, 0)
    shown = [job.builder.demonstration(job.dataset.pool[place]) for place in places]
    require(
        fit_check(job)(shown),
        f"trim exports one prompt, and its {k} demonstrations do not fit the window of "
        f"{job.cell.settings['model']} beside the longest question. Lower k.",
    )
    ids = [job.dataset.pool[place].id for place in places]
    settings = {"selection": fixed_selection(ids) | {"order": selection.order}}
    return settings, selection.arrange(shown, 0)
