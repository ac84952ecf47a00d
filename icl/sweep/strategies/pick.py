"""`pick`: the sets of demonstrations that are tried, their cells, and the result."""

from collections.abc import Hashable, Iterator
from itertools import cycle
from typing import Any

import numpy as np

from icl.cells.job import Job
from icl.errors import UserError, require
from icl.hashing import generator
from icl.prompting.files.prompt_file import PromptFile
from icl.prompting.selection import BalancedSelection, RandomSelection, Selection
from icl.search.picking import DRAWS, OWN, USUAL_BUDGET, Demonstrations, Picked, Picking
from icl.search.steps import Budget, Questions, Step, Steps
from icl.stats.estimate import Floats
from icl.storage.search_result import Candidate, ChosenExample, SearchResult
from icl.sweep.strategies.search import Search, export_of, fit_check, fixed_selection, known
from icl.tasks.agreement import AGREEMENT
from icl.types import Need, Outcome, QuestionSet

_FEWEST_BLOCKS = 12  # that the budget must cover: one each for eight sets, and two to confirm
_MOST_MISSES = 200  # draws in a row that were tried already, or that do not fit the window


class Pick(Search[Picked]):
    key = "pick"
    baseline: str
    _worst = 0.0  # of all scores so far, which a log-probability takes below 0

    def begin(self, typed: Job) -> Steps[Picked]:
        settings, dataset, selection = typed.settings, typed.dataset, typed.settings.selection
        require(self.measure != AGREEMENT, "pick needs right answers, and cannot go by agreement.")
        require(settings.k > 0, "pick needs to know how many demonstrations to pick, as in k=4.")
        require(
            isinstance(selection, RandomSelection) and selection.draw_seed is None,
            "pick chooses the demonstrations itself, so leave selection as it is.",
        )
        require(
            len(dataset.pool) >= 2 * settings.k + 10,
            f"pick draws its sets and its questions from the pool, and that of {dataset.name} has "
            f"{len(dataset.pool)} examples. k={settings.k} takes {2 * settings.k + 10}. Raise "
            "dataset.holdout, or give dataset.train.",
        )
        prompt = settings.prompt
        has_examples = isinstance(prompt, PromptFile) and any(
            part.is_example and part.number not in prompt.without for part in prompt.parts
        )
        self.baseline = OWN if has_examples else DRAWS
        self.budget = Budget(settings.max_requests or USUAL_BUDGET)
        search = self._that_fit(self.job(DRAWS, QuestionSet.POOL))
        confirmation = self.questions(self.job(self.baseline, QuestionSet.EVALUATION))
        fewest = _FEWEST_BLOCKS * max(len(each.first(0)) for each in (search, confirmation))
        require(self.budget.most >= fewest, f"pick needs max_requests of at least {fewest}.")
        return Picking(
            self._candidates(self.job(DRAWS, QuestionSet.EVALUATION)),
            *(search, confirmation, self.yardstick, self.budget, self.look_at, self.baseline),
        ).steps()

    def settings_of(self, prompt: Hashable) -> dict[str, Any]:
        if isinstance(prompt, tuple):
            return {"selection": fixed_selection(prompt)}
        return {"k": 0} if prompt == OWN else {}

    def scores_of(self, step: Step) -> Floats:
        """In the search, a question that a set left unanswered gets the worst score of any set."""
        scores, questions = super().scores_of(step), step.questions
        if questions.of is not QuestionSet.POOL:
            return scores
        self._worst = float(np.nanmin(scores, initial=self._worst))
        is_asked = [_is_asked(self.job(prompt, questions.of), questions) for prompt in step.prompts]
        return np.where(np.isnan(scores) & is_asked, self._worst, scores)

    def result_of(self, found: Picked) -> SearchResult:
        baseline, winner = (
            self.job(prompt, QuestionSet.EVALUATION) for prompt in (self.baseline, found.winner)
        )
        is_own = self.baseline == OWN and found.outcome is not Outcome.CONFIRMED
        pool = {example.id: example for example in winner.dataset.pool}
        shown = [winner.builder.demonstration(pool[name]) for name in found.winner]
        figures: dict[str, Any] = {}
        if gain := found.gain:
            low, high = map(known, gain.interval)
            figures = {"difference": known(gain.mean), "low": low, "high": high}
            figures |= {"questions": gain.questions, "scores": found.scores}
        ranked = sorted(
            found.tried.items(),
            key=lambda each: (each[0] != found.winner, -each[1].round, -each[1].score),
        )
        return SearchResult(
            **self.facts(baseline, baseline if is_own else winner),
            **figures,
            outcome=found.outcome,
            baseline="own" if self.baseline == OWN else "draws",
            look=found.look,
            unknown=found.unknown,
            **(export_of(baseline, []) if is_own else export_of(winner, shown)),
            candidates=tuple(
                Candidate(ids=ids, score=known(own.score), questions=own.questions, round=own.round)
                for ids, own in ranked
            ),
            demonstrations=tuple(
                ChosenExample(id=d.id, question=d.question, answer=d.answer, context=d.context)
                for d in shown
            ),
            spread=known(found.spread),
        )

    def _that_fit(self, job: Job) -> Questions:
        """As many of the pool's blocks as the search could use, less any with too long a query."""
        questions = self.questions(job).shuffled(self.settings.search_seed)
        questions, window = questions.first(self.budget.most / 3), job.builder.window
        numbers = [
            number
            for number in questions.blocks
            if not window or max(job.builder.lengths(job.blocks[number])) <= window.size
        ]
        require(
            bool(numbers),
            f"Too many examples of the pool of {job.dataset.name} do not fit the window of "
            f"{job.cell.settings['model']}, and pick asks them as questions. Take the longest out, "
            "or lower questions_per_seed.",
        )
        return questions.only(numbers)

    def _candidates(self, job: Job) -> Iterator[Demonstrations]:
        """An exported prompt cannot drop a demonstration, so each set fits with every question."""
        builder, dataset, k = job.builder, job.dataset, job.settings.k
        fits = fit_check(job)
        selections, seen, misses = _ways_to_draw(job), set[Demonstrations](), 0
        for number, selection in enumerate(cycle(selections)):
            seed = generator(self.settings.search_seed, "candidate", number).getrandbits(48)
            (places,) = selection.choose(dataset, job.questions[:1], k, seed)
            shown = [builder.demonstration(dataset.pool[place]) for place in places]
            ids = tuple(each.id for each in shown)
            if ids not in seen and fits(shown):
                seen.add(ids)
                misses = 0
                yield ids
            elif (misses := misses + 1) == _MOST_MISSES:
                break
        require(
            len(seen) > 1,
            f"Hardly any {k} demonstrations of {dataset.name} fit the window of "
            f"{job.cell.settings['model']} beside its longest question. Lower k.",
        )


def _is_asked(job: Job, questions: Questions) -> list[bool]:
    """A set is not asked its own demonstrations."""
    asked = {each.id for number in questions.blocks for each in job.questions_of(number)}
    return [each.id in asked for number in questions.blocks for each in job.blocks[number]]


def _ways_to_draw(job: Job) -> list[Selection]:
    """Sets that show every label are often the better ones, so every second one does."""
    plain, balanced = RandomSelection(name="random"), BalancedSelection(name="balanced")
    try:
        if Need.LABELS in job.task.offers(job.dataset):
            balanced.check(job.dataset, job.settings.k)
            return [plain, balanced]
    except UserError:  # some label has too few examples
        pass
    return [plain]
