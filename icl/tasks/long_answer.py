"""The model writes a free text, such as a summary, scored by ROUGE."""

import logging
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from icl.tasks.measure import Answer, Measure, golds_of
from icl.tasks.replies.extraction import without_reasoning
from icl.tasks.task import Task
from icl.text import words_by_script
from icl.types import Dataset, Example, Need, Request, Shape

log = logging.getLogger(__name__)


def whole_reply(text: str, request: Request) -> str:
    """All up to the first stop string, less a chat model's reasoning and its echo of the label."""
    if request.messages:
        text = without_reasoning(text).removeprefix(request.label)
    ends = [text.index(stop) for stop in request.stop if stop in text]
    return text[: min(ends, default=len(text))].strip()


@dataclass(frozen=True)
class _Words:
    """A tokenizer for any script. rouge-score's own keeps only a-z and 0-9."""

    english: Any = None  # rouge-score's own, to stem the words that it would keep whole

    def tokenize(self, text: str) -> list[str]:
        folded = unicodedata.normalize("NFC", text.casefold())
        kept = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in folded)
        words = words_by_script(kept)
        if self.english is None:
            return words
        return [self.english.tokenize(word)[0] if word.isascii() else word for word in words]


@lru_cache(maxsize=16)
def _scorer(kind: str, is_english: bool, is_official: bool) -> Any:
    from rouge_score import rouge_scorer, tokenizers

    own = tokenizers.DefaultTokenizer(use_stemmer=True) if is_english else None
    return rouge_scorer.RougeScorer([kind], tokenizer=own if own and is_official else _Words(own))


def _is_mostly_ascii(text: str) -> bool:
    letters = [char for char in text if char.isalpha()]
    return sum(char.isascii() for char in letters) >= 0.8 * len(letters)


def _rouge(kind: str, label: str) -> Measure:
    def best_f_measure(answer: Answer) -> float:
        data, references = answer.dataset, golds_of(answer.example, answer.dataset)
        is_official = data.normalization != "general" and _is_mostly_ascii("".join(references))
        scorer = _scorer(kind, data.language == "en", is_official)
        return float(scorer.score_multi(references, answer.prediction)[kind].fmeasure)

    return Measure(kind, label, best_f_measure)


ROUGE_L = _rouge("rougeL", "ROUGE-L")


@dataclass(frozen=True, kw_only=True)
class LongAnswer(Task):
    scored_by = (_rouge("rouge1", "ROUGE-1"), _rouge("rouge2", "ROUGE-2"), ROUGE_L)
    shape = Shape.LONG_ANSWER
    spans_lines = True

    def check(self, dataset: Dataset) -> None:
        references = [answer for each in dataset.questions[:200] for answer in each.answers[:1]]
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
