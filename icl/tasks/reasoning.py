"""The model writes a rationale and then a final answer, which alone is scored."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from icl.data import Shape
from icl.errors import require
from icl.tasks import choice
from icl.tasks.extraction import compile_pattern, is_complete
from icl.tasks.final_answer import final_answer, has_finished_answer, is_same_answer, value_of
from icl.tasks.long_answer import whole_reply
from icl.tasks.measure import Answer, Line, golds_of
from icl.tasks.task import Task
from icl.types import Completion, Dataset, Demonstration, Example, Need, Request

log = logging.getLogger(__name__)

# Such as "1.250,5", "1 250", "18 apples", or an accountant's "(3)" and "3-". They are not guessed
# at, since "1,2" may be a list.
_LIKE_A_NUMBER = re.compile(
    r"[-\u2212$€£]*\d[\d.,'\uff0e\s]*(?<!\s)(-|\s+(?:[^\W\d]+|[$€£]))?|\([$€£]?\d+(\.\d+)?\)"
)


def _is_right(answer: Answer) -> float:
    golds = golds_of(answer.example, answer.dataset)
    return float(any(is_same_answer(answer.prediction, gold) for gold in golds))


ACCURACY = replace(choice.ACCURACY, compute=_is_right)


@dataclass(frozen=True, kw_only=True)
class Reasoning(Task):
    scored_by = (ACCURACY,)
    shape = Shape.REASONING
    spans_lines = True

    conclusion: str = "The answer is {answer}."  # the line that follows a demonstration's rationale

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.conclusion.count("{answer}") == 1,
            f"task.conclusion needs one {{answer}}. It is: {self.conclusion!r}",
        )

    def check(self, dataset: Dataset) -> None:
        if dataset.pool and Need.RATIONALES not in self.offers(dataset):
            log.warning(
                "%s has no rationales, so its demonstrations show the final answer alone. "
                "If it has some, name them with dataset.rationale_column.",
                dataset.name,
            )
        golds = [gold for question in dataset.questions for gold in question.answers[:1]]
        if unread := [g for g in golds if _LIKE_A_NUMBER.fullmatch(g) and value_of(g) is None]:
            log.warning(
                "%d answers of %s, such as %.40r, are compared as text. If they are numbers, "
                "write them like 1250.5 or 1,250.5, with no unit.",
                *(len(unread), dataset.name, unread[0]),
            )

    def offers(self, dataset: Dataset) -> set[Need]:
        has_rationales = any(example.rationale for example in dataset.pool)
        return super().offers(dataset) | ({Need.RATIONALES} if has_rationales else set())

    def shown_answer(self, demo: Demonstration) -> str:
        conclusion = self.conclusion.replace("{answer}", demo.answer)
        return f"{demo.rationale}\n{conclusion}" if demo.rationale else conclusion

    def read(self, text: str, request: Request, example: Example) -> str:
        """A chat model may correct itself. A base model that repeats itself is only looping."""
        return final_answer(
            whole_reply(text, request),
            is_number=bool(example.answers) and value_of(example.answers[0]) is not None,
            takes_last=bool(request.messages),
            own_mark=self._own_mark,
        )

    def answer_given(self, text: str, example: Example, dataset: Dataset) -> Answer:
        """A base model's reply may run on into a question of its own making."""
        return super().answer_given(re.split(r"\n(?:Question|Q):", text)[0], example, dataset)

    def is_unfinished(self, reply: Completion, request: Request) -> bool:
        """A chat model may still correct itself. A base model's first finished answer stands."""
        if reply.finish != "length":
            return reply.finish == "reasoning"
        if is_complete(reply.text, request):
            return False
        if request.messages:
            return True
        if self.pattern is None:
            return not has_finished_answer(reply.text, self._own_mark)
        found = compile_pattern(self.pattern).search(reply.text)
        return not found or found.end() == len(reply.text)

    def warnings(self, rows: Sequence[Line], dataset: Dataset, is_chat: bool, k: int) -> list[str]:
        """Reaching the token limit is no cause here: such a reply has answered, loops or is cut."""
        return self._about_empty_answers(rows)

    @property
    def _own_mark(self) -> str:
        return self.conclusion.partition("{answer}")[0].strip()
