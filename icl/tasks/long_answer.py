"""The model writes a free text, such as a summary, scored by ROUGE."""

import logging
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from icl.data import Shape
from icl.tasks.extraction import without_reasoning
from icl.tasks.measure import Answer, Measure, golds_of
from icl.tasks.task import Task
from icl.text import word_spans
from icl.types import Dataset, Example, Need, Request

log = logging.getLogger(__name__)


def whole_reply(text: str, request: Request) -> str:
    """All up to the first stop string, less a chat model's reasoning and its echo of the label."""
    if request.messages:
        text = without_reasoning(text).removeprefix(request.label)
    ends = [text.index(stop) for stop in request.stop if stop in text]
    return text[: min(ends, default=len(text))].strip()


@dataclass(frozen=True)
class _Words:
    """The tokenizer for other languages than English. rouge-score's own keeps only a-z and 0-9."""

    language: str

    def tokenize(self, text: str) -> list[str]:
        folded = unicodedata.normalize("NFC", text.casefold())
        kept = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in folded)
        return [kept[start:end] for start, end in word_spans(kept, self.language)]


@lru_cache(maxsize=16)
def _scorer(kind: str, language: str) -> Any:
    from rouge_score import rouge_scorer, tokenizers

    words = tokenizers.DefaultTokenizer(use_stemmer=True) if language == "en" else _Words(language)
    return rouge_scorer.RougeScorer([kind], tokenizer=words)


def _rouge(kind: str, label: str) -> Measure:
    def best_f_measure(answer: Answer) -> float:
        references = golds_of(answer.example, answer.dataset)
        scores = _scorer(kind, answer.dataset.language).score_multi(references, answer.prediction)
        return float(scores[kind].fmeasure)

    return Measure(kind, label, best_f_measure)


ROUGE_L = _rouge("rougeL", "ROUGE-L")


@dataclass(frozen=True, kw_only=True)
class LongAnswer(Task):
    scored_by = (_rouge("rouge1", "ROUGE-1"), _rouge("rouge2", "ROUGE-2"), ROUGE_L)
    shape = Shape.LONG_ANSWER
    spans_lines = True

    def check(self, dataset: Dataset) -> None:
        references = [answer for each in dataset.questions[:200] for answer in each.answers[:1]]
        letters = [char for text in references for char in text if char.isalpha()]
        if dataset.language == "en" and sum(not c.isascii() for c in letters) > len(letters) / 100:
            log.warning(
                "The references of %s have many letters beyond a-z, which English ROUGE drops. "
                "Set dataset.language.",
                dataset.name,
            )
        # Four bytes a token is about right for English, and too few tokens for other languages.
        if sum(len(text.encode()) / 4 > self.budget for text in references) > len(references) / 10:
            log.warning(
                "Over a tenth of the references of %s are longer than the %d tokens that a reply "
                "may take. Raise model.max_new_tokens.",
                *(dataset.name, self.budget),
            )

    def offers(self, dataset: Dataset) -> set[Need]:
        return set()

    def main_measure(self, dataset: Dataset) -> Measure:
        return ROUGE_L

    def read(self, text: str, request: Request, example: Example) -> str:
        return whole_reply(text, request)
