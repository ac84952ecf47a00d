"""The words that a user gives to the labels in their data."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from icl.data.values import loose, spelling
from icl.errors import UserError, require

_FORMS = "Write dataset.labels=[negative,positive] for 0 and 1, or {neg:negative,pos:positive}."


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


def _text(value: Any) -> str:
    text = spelling(value, "label").strip() if isinstance(value, str | int | float) else ""
    require(len(text.splitlines()) == 1, f"dataset.labels holds {value!r}, not a word. {_FORMS}")
    return text
