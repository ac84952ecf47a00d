"""A task of your own: icl --config-dir examples task=json_answer"""

import json
from dataclasses import dataclass

from icl import Demonstration, Example, Measure, Request, Task

RIGHT = Measure("right", "right", lambda answer: answer.prediction in answer.example.answers)
VALID = Measure("valid", "valid JSON", lambda answer: answer.prediction != "")


@dataclass(frozen=True, kw_only=True)
class JsonAnswer(Task):
    """Does the model learn from the demonstrations to answer in JSON?"""

    scored_by = (RIGHT, VALID)
    key: str = "reply"

    def shown_answer(self, demo: Demonstration) -> str:
        return json.dumps({self.key: demo.answer})

    def read(self, text: str, request: Request, example: Example) -> str:
        try:
            return str(json.loads(super().read(text, request, example))[self.key])
        except (ValueError, KeyError, TypeError):
            return ""
