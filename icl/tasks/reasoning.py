"""The model writes a rationale and then a final answer, which alone is scored."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from icl.errors import require
from icl.tasks import choice
from icl.tasks.long_answer import whole_reply
from icl.tasks.measure import Answer, Line, golds_of
from icl.tasks.replies.extraction import compile_pattern, is_complete
from icl.tasks.replies.final_answer import Marks, final_answer, letter_of, marked_words
from icl.tasks.replies.same_answer import is_same_answer
from icl.tasks.task import Question, Task
from icl.types import Completion, Dataset, Demonstration, Example, Need, Request, Shape

log = logging.getLogger(__name__)


def _is_right(answer: Answer) -> float:
    golds, language = golds_of(answer.example, answer.dataset), answer.dataset.language
    return float(any(is_same_answer(answer.prediction, gold, language) for gold in golds))


ACCURACY = replace(choice.ACCURACY, compute=_is_right)


@dataclass(frozen=True, kw_only=True)
class Reasoning(Task):
    scored_by = (ACCURACY,)
    shape = Shape.REASONING
    spans_lines = True
    further_fields = ("options",)

    conclusion: str = "The answer is {answer}."  # the line that follows a demonstration's rationale

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.conclusion.count("{answer}") == 1,
            f"task.conclusion needs one {{answer}}. It is: {self.conclusion!r}",
        )

    def check(self, dataset: Dataset) -> None:
        if dataset.pool and not self.json_field and Need.RATIONALES not in self.offers(dataset):
            log.warning(
                "%s has no rationales, so its demonstrations show the final answer alone. "
                "If it has some, name them with dataset.rationale_column.",
                dataset.name,
            )

    def offers(self, dataset: Dataset) -> set[Need]:
        has_rationales = not self.json_field and any(each.rationale for each in dataset.pool)
        return super().offers(dataset) | ({Need.RATIONALES} if has_rationales else set())

    def shown_answer(self, demo: Demonstration) -> str:
        if self.json_field:  # all that the field holds is taken for the final answer
            return demo.answer
        conclusion = self.conclusion.replace("{answer}", demo.answer)
        return f"{demo.rationale}\n{conclusion}" if demo.rationale else conclusion

    def answer(self, question: Question, replies: Sequence[Completion]) -> Answer:
        """Where the question has options, the prediction is the letter of one."""
        answer, options = super().answer(question, replies), question.example.choices
        if not options:
            return answer
        letter = letter_of(answer.prediction, options, question.dataset.language)
        return replace(
            answer, prediction=letter, details={**answer.details, "options": list(options)}
        )

    def read(self, text: str, request: Request, example: Example) -> str:
        # An echo of the label stays, since it may be what marks the answer.
        reply, marks = whole_reply(text, replace(request, label="")), self._marks(request)
        if example.choices:
            return marked_words(reply, marks)
        if example.answers:
            return final_answer(reply, example.answers[0], marks)
        # No gold answer says what kind is wanted. An unmarked one is a number if it can be.
        words = final_answer(reply, "", marks)
        is_number = not list(marks.find(reply)) and any(map(str.isdigit, words))
        return final_answer(reply, "0", marks) if is_number else words

    def answer_again(
        self, question: Question, reply: Completion, stored: Mapping[str, Any]
    ) -> Answer:
        """The line holds the options, for when the data is not at hand."""
        options = question.example.choices or tuple(stored.get("options", ()))
        example = replace(question.example, choices=options)
        return self.answer(replace(question, example=example), [reply])

    def answer_given(self, text: str, example: Example, dataset: Dataset) -> Answer:
        """A base model's reply may run on into a question of its own making."""
        return super().answer_given(re.split(r"\n(?:Question|Q):", text)[0], example, dataset)

    def is_cut(self, reply: Completion, request: Request) -> bool:
        """A chat model may still correct itself. A base model's first finished answer stands."""
        if reply.finish != "length":
            return reply.finish == "reasoning"
        if self.field:
            return super().is_cut(reply, request)
        if is_complete(reply.text, request):
            return False
        if request.messages:
            return True
        if self.pattern is None:
            return not self._marks(request).has_finished_answer(reply.text)
        found = compile_pattern(self.pattern).search(reply.text)
        return not found or found.end() == len(reply.text)

    def warnings(self, rows: Sequence[Line], dataset: Dataset, is_chat: bool, k: int) -> list[str]:
        """Reaching the token limit is no cause here: such a reply has answered, or is cut."""
        return self._about_empty_answers(rows)

    def _marks(self, request: Request) -> Marks:
        """A chat model may correct itself. A base model that repeats itself is only looping."""
        return Marks(self.conclusion, request.label, takes_last=bool(request.messages))
