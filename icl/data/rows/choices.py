"""A question's own options, and which of them its answer names."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from string import ascii_lowercase, ascii_uppercase
from typing import Any, NamedTuple, get_args

from icl.data.rows.values import by_plain_name, loose
from icl.errors import UserError, require
from icl.types import AnswerForm, Example

_FORMS: dict[AnswerForm, str] = {
    "text": "the choice's text",
    "letter": "its letter",
    "index0": "its place from 0",
    "index1": "its place from 1",
}
_DECORATED_KEY = re.compile(r"(?:(?:option|choice)[ _]?)?\(?(\w)[).]?")  # "(b)", "b." or "option b"

_LETTERED = r"\(?{} ?[).:]\s*"  # "A)10", "(b) ten", "c ) 10" or "D. ten"
# A rationale's last words, where they only name the option: "Answer is A." or "Hence, (b)".
_LAST_WORDS = re.compile(
    r"(?:(?:^|(?<=[.\n]))\s*|\s(?=ans))"
    r"(?:(?:so|thus|hence|therefore|the|correct|right|final|ans|answer|option|choice|is|be|will)"
    r"\b[\s:,.=-]*)*+\(?[a-j]\)?[\s.]*\Z",
    re.IGNORECASE,
)


class Options(NamedTuple):
    texts: tuple[str, ...]  # an unused place is blank, so that the others keep their letters
    keys: tuple[str, ...] = ()  # the letters or digits that the data itself gives them
    form: AnswerForm | None = None  # how the answer names one, where the layout settles that
    shuffles: bool = False  # their order in the file would give the answer away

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


def as_chosen(example: Example, options: Options, form: AnswerForm) -> Example:
    """The example with its choices, and with the right one's text as its answer."""
    listed = _ordered(options, example.id)
    choices = tuple(dict.fromkeys(filter(None, listed)))
    answers = options.right(example.answers, form)
    return replace(
        example, answers=answers, choices=choices, listed=() if listed == choices else listed
    )


def as_lettered(example: Example, options: Options, form: AnswerForm) -> Example:
    """The example with its options, and with the right one's letter as its answer."""
    right = options.right(example.answers, form)
    texts = tuple(filter(None, _ordered(options, example.id)))
    require(len(texts) <= len(ascii_uppercase), "it has more options than there are letters.")
    lettered = dict(zip(ascii_uppercase, texts, strict=False))
    letters = [letter for letter, text in lettered.items() if text in right]
    # Of two equal options, a demonstration shows the letter that the file gives.
    letters.sort(key=lambda letter: letter not in map(str.upper, example.answers))
    steps = example.rationale or ""
    if found := _LAST_WORDS.search(steps, max(len(steps) - 80, 0)):
        steps = steps[: found.start()]
    choices = _without_letters(texts)
    return replace(
        example, answers=tuple(letters), choices=choices, rationale=steps.strip() or None
    )


def _ordered(options: Options, name: str) -> tuple[str, ...]:
    if not options.shuffles:
        return options.texts
    keys = {text: hashlib.sha256(f"{name}\0{text}".encode()).digest() for text in options.texts}
    return tuple(sorted(filter(None, keys), key=keys.__getitem__))


def _without_letters(texts: tuple[str, ...]) -> tuple[str, ...]:
    # AQuA has some letters twice, as in "A)A)10".
    marks = (f"(?:{_LETTERED.format(letter)})+(?=.)" for letter in ascii_lowercase)
    found = [re.match(mark, text, re.IGNORECASE) for mark, text in zip(marks, texts, strict=False)]
    return tuple(each.string[each.end() :] for each in found if each) if all(found) else texts


def is_only_a_key(answer: str, texts: Sequence[str]) -> bool:
    """Whether an answer such as "B" or "2" can only be meant as the name of an option."""
    options = Options(tuple(texts))
    are_numbers = all(re.fullmatch(r"[-\d.,]*", text) for text in texts)
    forms: list[AnswerForm] = ["letter"] if are_numbers else ["letter", "index0", "index1"]
    return not options.pick(answer, "text") and any(options.pick(answer, form) for form in forms)


def _split_lettered(text: str) -> list[str]:
    """The options of one text such as MathQA's "a ) 38 , b ) 27", or none."""
    starts: list[re.Match[str]] = []
    for letter in ascii_lowercase:
        mark = re.compile((r"[\s,;]" if starts else "^") + _LETTERED.format(letter), re.IGNORECASE)
        if not (found := mark.search(text, starts[-1].end() if starts else 0)):
            break
        starts.append(found)
    ends = [each.start() for each in starts[1:]] + [len(text)]
    texts = [
        text[each.end() : end].rstrip(" ,;\n") for each, end in zip(starts, ends, strict=False)
    ]
    return texts if len(texts) > 1 else []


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
        case str() if texts := _split_lettered(value):
            return texts, []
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
