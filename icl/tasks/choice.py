"""The model gives each label or option a likelihood, and the likeliest is its prediction."""

import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from statistics import fmean
from typing import Any, Literal, Self

from icl.data.blanks import has_blanks
from icl.errors import UserError, require
from icl.tasks.labels import choices_of, doubt_about_labels, labels_of
from icl.tasks.macro_f1 import MACRO_F1
from icl.tasks.measure import Answer, Line, Measure
from icl.tasks.replies.naming import named_choice
from icl.tasks.task import Arrangement, Model, Page, Question, Task
from icl.types import Completion, Dataset, Demonstration, Example, Need, Request, Shape

log = logging.getLogger(__name__)

CONTENT_FREE = ("N/A", "", "[MASK]")  # the inputs of Zhao et al. 2021, "Calibrate Before Use"

ACCURACY = Measure(
    "accuracy",
    "accuracy",
    lambda answer: float(answer.prediction in answer.example.answers),
    is_pass_or_fail=True,
)


class Method(StrEnum):
    DIRECT = "direct"  # log P(choice | input)
    CHANNEL = "channel"  # log P(input | choice), from Min et al. 2022
    CALIBRATED = "calibrated"  # log P(choice | input) - log mean P(choice | content-free input)
    GENERATE = "generate"  # the model writes, and its reply is matched to a choice


@dataclass(frozen=True, kw_only=True)
class Choice(Task):
    scored_by = (ACCURACY, MACRO_F1)
    shape = Shape.CHOICE
    further_fields = (
        *("choices", "choice_scores", "choice_words"),
        *("method", "chance", "majority", "unnamed"),
    )

    method: Method = Method.DIRECT
    normalize: Literal["none", "token", "char"] = "none"

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "method", Method(self.method))  # a record stores it as text

    def fitted(self, dataset: Dataset, model: Model) -> Self:
        """Settings that the method does not use go back to their defaults, so as to be one cell."""
        labels_of(dataset)
        require(
            bool(choices_of(dataset.questions[0], dataset)),
            f"{dataset.name} has no answers to take the labels from. Name them, as in "
            "dataset.labels=[negative,positive], or use task=short_answer.",
        )
        task = super().fitted(dataset, model)
        if self.field:
            require(
                self.method in (Method.DIRECT, Method.GENERATE),
                f"task.field reads a written reply, and task.method={self.method} asks for none.",
            )
            task = task.without_likelihoods()
        elif self.method is Method.DIRECT and not model.gives_logprob():
            log.warning(
                "%s gives no likelihoods, so it is asked with task.method=generate: its reply is "
                "matched to a choice, and a built-in prompt lists them.",
                model.name,
            )
            task = task.without_likelihoods()
        if task.method is Method.GENERATE:
            return replace(task, normalize="none")
        require(
            model.gives_logprob(),
            f"task.method={self.method} needs likelihoods, which {model.name} does not give. "
            "Use task.method=generate.",
        )
        require(
            self.method is not Method.CHANNEL or not model.is_chat(),
            f"task.method=channel scores the input as running text, and {model.name} is asked as "
            "a chat model. Set model.chat=false, or use another method.",
        )
        return replace(task, stop=None, pattern=None)

    def without_likelihoods(self) -> Self:
        if self.method is not Method.DIRECT:
            return self
        return replace(self, method=Method.GENERATE, normalize="none")

    def check(self, dataset: Dataset) -> None:
        if doubt := doubt_about_labels(dataset):
            log.warning("%s", doubt)

    def offers(self, dataset: Dataset) -> set[Need]:
        return {Need.CHOICES, Need.LABELS} if labels_of(dataset) else {Need.CHOICES}

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"task.method": self.method.value}

    def measures(self, dataset: Dataset) -> Sequence[Measure]:
        has_classes = labels_of(dataset) and all(len(q.answers) == 1 for q in dataset.questions)
        return [each for each in super().measures(dataset) if has_classes or each is not MACRO_F1]

    @property
    def arrangement(self) -> Arrangement:
        special = {
            Method.CHANNEL: Arrangement.ANSWER_FIRST,
            Method.GENERATE: Arrangement.WITH_CHOICES,
        }
        usual = Arrangement.AS_WRITTEN
        return usual if self.field else special.get(self.method, usual)

    def demonstration(self, example: Example, dataset: Dataset) -> Demonstration:
        demo = super().demonstration(example, dataset)
        return replace(demo, choices=choices_of(example, dataset))

    def requests(
        self, query: Example, dataset: Dataset, page: Page, logprob: bool
    ) -> Sequence[Request]:
        """One for each choice; calibration then adds as many for each content-free input."""
        query = replace(query, choices=choices_of(query, dataset))
        if self.method is Method.GENERATE:
            return super().requests(query, dataset, page, logprob)
        if self.method is Method.CHANNEL:
            return page.to_score_input(query, query.choices)
        inputs = [query]
        for text in CONTENT_FREE if self.method is Method.CALIBRATED else ():
            free = replace(query, question=text, context=query.context and text)
            inputs += [replace(free, values=dict.fromkeys(query.values, text))]
        return [request for each in inputs for request in page.to_score(each, query.choices)]

    def answer(self, question: Question, replies: Sequence[Completion]) -> Answer:
        example, dataset = question.example, question.dataset
        choices = choices_of(example, dataset)
        words = [question.words.get(choice, choice) for choice in choices]
        details: dict[str, Any] = {"choices": list(choices), "choice_scores": None}
        if question.words:
            details["choice_words"] = words
        if self.method is Method.GENERATE:
            written = super().answer(question, replies)
            place = named_choice(written.prediction, words, by_letter=not labels_of(dataset))
            prediction = "" if place is None else choices[place]
            return Answer(example, dataset, prediction, replies[0], details | dict(written.details))
        scores = details["choice_scores"] = self._scores(question.requests, replies, len(choices))
        place = scores.index(max(scores))
        # The line's `raw` is the chosen word, and its `logprob` that of the right choice.
        right = choices.index(example.answers[0]) if example.answers else place
        reply = replace(replies[right], text=words[place])
        return Answer(example, dataset, choices[place], reply, details)

    def answer_again(
        self, question: Question, reply: Completion, stored: Mapping[str, Any]
    ) -> Answer:
        if stored["choice_scores"] is not None:
            return Answer(question.example, question.dataset, stored["prediction"], reply)
        words = dict(zip(stored["choices"], stored.get("choice_words", ()), strict=False))
        return replace(self, method=Method.GENERATE).answer(replace(question, words=words), [reply])

    def answer_given(self, text: str, example: Example, dataset: Dataset) -> Answer:
        # A letter counts the options as the file lists them, with any repeats.
        example = replace(example, choices=example.listed or example.choices)
        if text and text in choices_of(example, dataset):
            return Answer(example, dataset, text, Completion(text))
        return Task.answer_given(replace(self, method=Method.GENERATE), text, example, dataset)

    def facts(self, rows: Sequence[Line], dataset: Dataset) -> dict[str, Any]:
        """The method, and the accuracy of guessing and of always giving the commonest label."""
        facts: dict[str, Any] = {"method": self.method.value}
        if dataset.is_labelled:
            chance = fmean(len(row.answers) / len(row.further["choices"]) for row in rows)
            facts["chance"] = 100 * chance
        if self.method is Method.GENERATE:
            facts["unnamed"] = _unnamed(rows)
        if labels_of(dataset) and not dataset.is_labelled:
            facts["labels"] = len(labels_of(dataset))
        elif labels_of(dataset):
            golds = Counter(answer for row in rows for answer in row.answers)
            facts["majority"] = 100 * max(golds.values()) / len(rows)
        return facts

    def warnings(self, rows: Sequence[Line], dataset: Dataset, is_chat: bool, k: int) -> list[str]:
        if not (count := _unnamed(rows)):
            return []
        return [
            f"{count} of one seed's {len(rows)} replies name none of the choices, or several, and "
            "count as wrong (see `unnamed`). Read `raw` in its record; task.pattern may help."
        ]

    def _scores(
        self, requests: Sequence[Request], replies: Sequence[Completion], count: int
    ) -> list[float]:
        each = [self._score(*pair) for pair in zip(requests, replies, strict=True)]
        if self.method is not Method.CALIBRATED:
            return each
        return [each[place] - _log_mean_exp(each[count + place :: count]) for place in range(count)]

    def _score(self, request: Request, reply: Completion) -> float:
        if reply.logprob is None or not math.isfinite(reply.logprob):
            raise UserError(
                f"The model gave {request.target!r:.60} the log-probability {reply.logprob}, so "
                "the choices cannot be compared. Try model.dtype=float32, or task.method=generate."
            )
        # As in lm-evaluation-harness, the space before a choice is not one of its characters.
        characters = len((request.target or "").removeprefix(" "))
        length = {"none": 1, "token": reply.tokens_target, "char": characters}[self.normalize]
        require(length > 0, "task.normalize=token needs a backend that sets `tokens_target`.")
        return reply.logprob / length


def fills_blanks(task: Task, dataset: Dataset) -> bool:
    """Whether each option goes into the question's blank. The other methods score an answer."""
    return isinstance(task, Choice) and task.method is Method.DIRECT and has_blanks(dataset)


def _unnamed(rows: Sequence[Line]) -> int:
    return sum(not row.prediction for row in rows)


def _log_mean_exp(logs: Sequence[float]) -> float:
    top = max(logs)
    return top + math.log(fmean(math.exp(value - top) for value in logs))
