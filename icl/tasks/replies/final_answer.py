"""The final answer of a worked solution."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from string import ascii_uppercase

from icl.tasks.replies.expressions import first_expression, has_prose, last_expression, result_of
from icl.tasks.replies.extraction import IN_BRACES, unwrapped
from icl.tasks.replies.naming import named_choice
from icl.tasks.replies.same_answer import (
    ANY_WAY,
    LONGEST_FORMULA,
    bare,
    is_formula,
    is_same_answer,
    is_same_text,
    plain,
    quantity_of,
    respelled,
    with_unit,
)
from icl.text import NUMERAL, one_spelling

_MOST_TRIED = 20  # marks of one kind; a model that loops writes thousands
# Markdown has headings like this too, so it must hold a bare number or end the text.
_HASHES = re.compile(
    r"(?<!#)####(?!#) *+([^\w\n]*+\d[\d,./]*+[^\w\n]*+(?=\n)|[^\n]++(?=\s*+\Z))|####.*"
)
_BOX = re.compile(rf"\\(?:boxed|fbox) *(?:\{{({IN_BRACES})\}}|(?<= )(\d+)(?=\$))", re.DOTALL)
_BETWEEN_BOXES = re.compile(
    r"[\s$()\\]*+(?:,|,? ?(?:text\{ *)?(?:and|or) *\}?)[\s$()\\]*+(?:\w ?= ?)?"
)
_TAGS = re.compile(r"<answer>((?:(?!<answer>).)*?)</answer>", re.IGNORECASE | re.DOTALL)
_STATEMENT = (
    r"(?:\b(?:the|my|our) |^)"
    r"(?:(?:final |correct |right )?answer|(?:correct|right) (?:option|choice))"
    r" is\b|final answer\**:|^[#* ]*+final answer\**$"
    r"|die antwort (?:lautet|ist)\b|la respuesta es\b|la réponse est\b|答案[是为]|答えは"
)
_LABEL = r"(?<!the )\b(?:answer|ans|antwort|respuesta|réponse|ответ)|答案"
_DISPLAYED = re.compile(r"(?:\\\[|\$\$)(.*?)(?:\\\]|\$\$)", re.DOTALL)
_RESPELLINGS = (
    (r"<<[^<>]*>>", ""),  # GSM8K's notes for a calculator
    (r"\\(?:begin|end)\{(?:align|eq|gather)\w*\*?\}|&(?= ?=)|\\\\\s*+\Z", ""),  # only layout
    (r"(?<![\w)])\*\*|\*\*(?![\w(])", ""),  # emphasis
    (r"(?:the )?square root of (?=\d)", "√"),
    (r"(?<=\d) (?:x|times) (?=[\d√])", " × "),
    (r"(?<=\d) to the power of (?=\d)", "^"),
    (r"(?<=\d) squared", "^2"),
    (r"(?<=\d) and a half", " 1/2"),
    (r"\bnegative (?=\d)", "-"),
    (
        rf"(?:\A|(?<=\bis ))(?:not|(?:less|more|fewer|greater) than) \$?{NUMERAL}",
        "not",
    ),  # no answer
)
_OPTION_LETTER = re.compile(r"\A(?:\\text\w*\{)?\([A-E]\) ?\}?[\\ ]* ")  # as in "(B) 18"
_CLAUSE_END = re.compile(
    r"[.!?](?!\S)|[。;—]| - | \(|(?<=\*\*) (?!or\b|and\b)|,? (?:since|because|as|which|so)\b"
    r"|, (?:he|she|it|they|the|there|this|that|we|I|but|not)\b"
)


@dataclass(frozen=True)
class _Marked:
    """What a mark points to."""

    text: str
    is_closed: bool = False  # its end is marked too, so all of it is the answer
    has_ended: bool = True  # false if it runs to the end of the reply, and so might go on


@dataclass(frozen=True)
class Marks:
    """How a reply says which of its words are the final answer."""

    conclusion: str = "{answer}"  # the demonstrations' last line
    label: str = ""  # the format's answer label
    takes_last: bool = False  # where a mark recurs, or else the first

    def find(self, text: str) -> Iterator[_Marked]:
        """The best first: `####`, a box, tags, "the answer is", the conclusion, "Answer:"."""
        opening, _, ending = map(str.strip, self.conclusion.partition("{answer}"))
        own = self.label.rstrip(":")
        labels = f"{_LABEL}|^{re.escape(own)}" if own else _LABEL
        sayings = [_STATEMENT, re.escape(opening), rf"(?P<label>(?:{labels})\** ?[:：])"]
        if self.takes_last:  # a correction need not repeat the words of what it corrects
            sayings = [f"{sayings[0]}|{sayings[2]}", sayings[1]]
        for found in (
            [
                _Marked(at[1], has_ended=at.end() < len(text))
                for at in _HASHES.finditer(text)
                if at[1]
            ],
            _boxes(text),
            [_Marked(inside.strip(), is_closed=True) for inside in _TAGS.findall(text)],
            *(_said(text, saying, ending.strip(".。")) for saying in sayings if saying),
        ):
            yield from islice(reversed(found) if self.takes_last else found, _MOST_TRIED)

    def has_finished_answer(self, text: str) -> bool:
        """Whether the text marks an answer, and goes on past the end of it."""
        return any(marked.text and marked.has_ended for marked in self.find(text))


def final_answer(text: str, gold: str, marks: Marks) -> str:
    """The best marked answer, or else what the text ends on. The gold says what kind is wanted."""
    wanted = quantity_of(gold, ANY_WAY)
    if not wanted and not is_formula(gold):
        return _words(marked_words(text, marks), gold)
    for said, line, is_last in _expressions(text, marks, wants_number=bool(wanted)):
        if said:
            return with_unit(bare(said), line, is_last) if wanted and wanted.unit else bare(said)
    return ""


def _expressions(text: str, marks: Marks, wants_number: bool) -> Iterator[tuple[str, str, bool]]:
    """The best first, each with its line and whether it was sought from that line's end."""
    for marked in marks.find(text):
        line = _spelled(unwrapped(marked.text))
        if marked.is_closed and not has_prose(line):
            yield result_of(_OPTION_LETTER.sub("", line), wants_number), line, True
        else:
            yield first_expression(line, wants_number), line, False
    lines = (line for line in reversed(text.splitlines()) if re.search(r"[\d\\π=+]", line))
    for end in islice(lines, _MOST_TRIED):
        line = _spelled(end[-LONGEST_FORMULA:])
        yield last_expression(line, wants_number), line, True


def marked_words(text: str, marks: Marks) -> str:
    """What the best mark points to, or else the last line."""
    marked = (unwrapped(each.text) for each in marks.find(text))
    last_line = text.strip().rpartition("\n")[2].removeprefix(marks.label)
    last_line = re.sub(rf"(?i)\A[*# ]*(?:{_LABEL})\** ?:\**", "", last_line)
    return next(filter(None, marked), last_line).strip()


def letter_of(said: str, options: Sequence[str], language: str) -> str:
    """The capital letter of the option that is given by its letter or its text; else empty."""
    lettered, said = dict(zip(ascii_uppercase, options, strict=False)), said[:LONGEST_FORMULA]
    formulas = {
        letter: text
        for letter, text in lettered.items()
        if quantity_of(text, ANY_WAY) or is_formula(text)
    }
    # A formula is compared and not searched for, since "2" is mentioned in "2 + x".
    names = [key if key in formulas or len(text) < 2 else text for key, text in lettered.items()]
    if (place := named_choice(plain(said), names, by_letter=True)) is not None:
        return ascii_uppercase[place]
    for letter, text in formulas.items():
        if is_same_answer(final_answer(f"#### {said}", text, Marks()), text, language):
            return letter
    return ""


def _words(said: str, gold: str) -> str:
    """Up to the end of the first clause, or of a later one where the gold is like "St. Louis"."""
    ends = [found.start() for found in islice(_CLAUSE_END.finditer(said, 1), _MOST_TRIED)]
    clauses = [said[:end] for end in (*ends, len(said))]
    if re.fullmatch(r"[A-Z]|\([A-Za-z]\)", plain(gold)):
        place = named_choice(plain(said), ascii_uppercase, by_letter=False)
        clauses = [said] if place is None else [ascii_uppercase[place]]
    return bare(next((each for each in clauses if is_same_text(each, gold)), clauses[0]))


def _boxes(text: str) -> list[_Marked]:
    """Boxes with only a comma or an "and" between them are one answer, a list."""
    lists: list[list[str]] = []
    end = 0
    for box in _BOX.finditer(text):
        if not lists or not _BETWEEN_BOXES.fullmatch(text, end, box.start()):
            lists.append([])
        lists[-1].append((box[1] or box[2] or "").strip())
        end = box.end()
    return [_Marked(", ".join(dict.fromkeys(each)), is_closed=True) for each in lists]


def _said(text: str, saying: str, ending: str) -> list[_Marked]:
    """The rest of the line after each `saying`, or the formula that is displayed below it."""
    marks = [*re.finditer(f"(?<!what )(?:{saying})", text, re.IGNORECASE | re.MULTILINE), None]
    found = []
    for mark, following in pairwise(marks):
        assert mark
        rest = text[mark.end() : following.start() if following else None]
        rest = re.sub(r"\A(?:[:：\s]|\*++(?=[:\s])|as follows(?=:))++", "", rest)
        displayed = _DISPLAYED.match(rest)
        line = " ".join(displayed[1].split()) if displayed else rest.partition("\n")[0]
        ends_reply = not following and line.strip() == rest.strip() and mark.start() > 2
        if mark.lastgroup != "label" or ends_reply or _is_answer_alone(line):
            has_ended = following or line != rest or re.search(r"\. |。", line)
            line = line.partition(ending)[0] if ending else line
            found.append(_Marked(line, bool(displayed), bool(has_ended)))
    return found


def _is_answer_alone(line: str) -> bool:
    """A model may also echo the prompt's label "Answer:" before the first step of a solution."""
    clause = _CLAUSE_END.split(line, maxsplit=1)[0]
    is_working = re.search(r"\d[^=]{0,40}=", clause) or clause.rstrip("* ").endswith(":")
    words = len(re.findall(r"(?<![\\\w])[^\W\d]{2,}", clause))
    is_short = words <= (2 if re.search(r"\d", clause) else 5) or re.match(r"\(?[A-Z]\)", clause)
    return bool(is_short and not is_working)


def _spelled(line: str) -> str:
    return respelled(one_spelling(line[:LONGEST_FORMULA]), _RESPELLINGS)
