"""A question's own options, and which of them its answer names."""

import re
from collections.abc import Sequence
from string import ascii_lowercase
from typing import Any, NamedTuple, get_args

from icl.data.options import AnswerForm
from icl.data.values import by_plain_name, loose
from icl.errors import UserError, require

_FORMS: dict[AnswerForm, str] = {
    "text": "the choice's text",
    "letter": "its letter",
    "index0": "its place from 0",
    "index1": "its place from 1",
}
_DECORATED_KEY = re.compile(r"(?:(?:option|choice)[ _]?)?\(?(\w)[).]?")  # "(b)", "b." or "option b"


class Options(NamedTuple):
    texts: tuple[str, ...]  # an unused place is blank, so that the others keep their letters
    keys: tuple[str, ...] = ()  # the letters or digits that the data itself gives them

    def pick(self, answer: str, form: AnswerForm) -> str | None:
        """The text of the option that an answer names, when read in one form."""
        names: Sequence[str]
        wanted = loose(answer)
        if form == "text":
            if answer in self.texts:
                return answer
            names = self.texts
        else:
            wanted = found[1] if (found := _DECORATED_KEY.fullmatch(wanted)) else wanted
            first = int(form == "index1")
            places = [str(first + place) for place in range(len(self.texts))]
            names = (self.keys or ascii_lowercase) if form == "letter" else places
        pairs = zip(names, self.texts, strict=False)
        return next((text for name, text in pairs if text and loose(name) == wanted), None)

    def right(self, answers: Sequence[str], form: AnswerForm) -> tuple[str, ...]:
        picked = [self.pick(answer, form) for answer in answers]
        if None in picked:
            raise UserError(
                f"the answer {answers[picked.index(None)]!r:.60} is none of the choices "
                f"{list(self.texts)!r:.200}, when read as {_FORMS[form]}. "
                "Correct it, or set dataset.answer_is to text, letter, index0 or index1."
            )
        return tuple(dict.fromkeys(filter(None, picked)))


def texts_and_keys(value: Any) -> tuple[list[Any], list[Any]]:
    """The options in a list, in ARC's two layouts, or under their letters. Keys may be absent."""
    match by_plain_name(value) if isinstance(value, dict) else value:
        case {"text": list() as texts, **rest}:
            keys = rest.get("label")
            return texts, keys if isinstance(keys, list) and len(keys) == len(texts) else []
        case dict():
            return list(value.values()), list(value)
        case [dict(), *_] if all(isinstance(item, dict) for item in value):
            items = [by_plain_name(item) for item in value]
            keys = [item["label"] for item in items if "label" in item]
            texts = [item.get("text", item) for item in items]
            return texts, keys if len(keys) == len(texts) else []
        case list():
            return value, []
    raise UserError(
        f'the choices are not a list but {value!r:.80}. Write ["one", "two"], or name what '
        "stands between them, as in dataset.list_separator=';'."
    )


def answer_form(rows: Sequence[tuple[Options, Sequence[str]]], name: str) -> AnswerForm:
    """The form that fits the most rows. One row cannot tell: 2 may be a text or either place."""
    picks = {
        form: [options.pick(answer, form) for options, answers in rows for answer in answers]
        for form in get_args(AnswerForm)
    }
    misses = {form: found.count(None) for form, found in picks.items()}
    best: list[AnswerForm] = [form for form in picks if misses[form] == min(misses.values())]
    if "letter" in best:  # digits that the data gives as keys are not places
        best = [form for form in best if form in ("text", "letter")]
    require(
        all(picks[form] == picks[best[0]] for form in best),
        f"{name}: an answer could be {' or '.join(_FORMS[form] for form in best)}. "
        f"Say which: {' or '.join(f'dataset.answer_is={form}' for form in best)}.",
    )
    return best[0]
