"""The words that a user gives to the labels in their data, and the marks for no label."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from icl.data.rows.values import loose, spelling
from icl.errors import UserError, require
from icl.types import Example

_FORMS = "Write dataset.labels=[negative,positive] for 0 and 1, or {neg:negative,pos:positive}."

_SIGNS = {"-", "--", "–", "—", "?"}
_WORDS = {"unlabeled", "unlabelled", "no label", "no_label", "nan", "n/a"}


class Labels(Mapping[str, str]):
    """A label as the data spells it, to its word. A list names the labels 0, 1, 2 and so on."""

    def __init__(self, given: Sequence[Any] | Mapping[Any, Any]) -> None:
        require(not isinstance(given, str), f"dataset.labels is one text, {given!r}. {_FORMS}")
        pairs = given.items() if isinstance(given, Mapping) else enumerate(given)
        self._words = {loose(_text(value)): _text(word) for value, word in pairs}
        self.choices = tuple(dict.fromkeys(self._words.values()))
        require(len(self.choices) > 1, f"dataset.labels needs two different words. {_FORMS}")
        require(len(self._words) == len(given), "dataset.labels names one label twice. Keep one.")
        require(
            isinstance(given, Mapping)
            or all(self._words.get(loose(word), word) == word for word in self.choices),
            f"dataset.labels={list(self.choices)} would rename the label 0 to {self.choices[0]}, "
            "and so on. Name each label, as in dataset.labels={1:bad,2:good}, or leave it unset.",
        )
        self._by_word = {loose(word): word for word in self.choices}

    def word(self, label: str) -> str:
        """A label that is already one of the words stays that word."""
        if word := self._words.get(loose(label)) or self._by_word.get(loose(label)):
            return word
        raise UserError(
            f"the label {label!r:.60} has no word in dataset.labels, which names {list(self)}. "
            "Name each label, as in dataset.labels={1:bad,2:good}."
        )

    def words(self, example: Example) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(self.word, example.answers)))

    def __getitem__(self, label: str) -> str:
        return self._words[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self._words)

    def __len__(self) -> int:
        return len(self._words)

    def __hash__(self) -> int:
        return hash(tuple(self.items()))

    def __eq__(self, other: object) -> bool:
        """The order counts, since it is the order of the choices."""
        return isinstance(other, Labels) and list(self.items()) == list(other.items())


def no_label_marks(
    examples: Iterable[Example], labels: Labels | None = None, has_options: bool = False
) -> set[str]:
    """Those of the answers that say "no label". Beside "+" or "1", "-" and "-1" are labels."""
    answers = {answer for example in examples for answer in example.answers}
    others = set(map(loose, answers)) - _SIGNS - _WORDS - {"-1"}
    marks = set(_WORDS)
    if has_options or all(any(map(str.isalnum, other)) for other in others):
        marks |= _SIGNS
    is_scale = bool(others) and others <= {"0", "1"} and not has_options
    is_pair = others == {"0", "1"} and labels is not None and len(labels) == 2
    if (is_pair or not is_scale) and "-2" not in others:
        marks.add("-1")
    marks -= {*labels, *map(loose, labels.choices)} if labels else set()
    return {answer for answer in answers if loose(answer) in marks}


def _text(value: Any) -> str:
    text = spelling(value, "label").strip() if isinstance(value, str | int | float) else ""
    require(len(text.splitlines()) == 1, f"dataset.labels holds {value!r}, not a word. {_FORMS}")
    return text
