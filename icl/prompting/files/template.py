"""Variables in a prompt's text. All that is no variable is text, and nothing in it is run."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

EXAMPLES = "{{examples}}"
HOW_TO_ESCAPE = 'For the braces themselves, write {{"{{"}} for two and {{"{"}} for one.'

_SINGLE = r"\w[\w .-]*+"
_MARK = re.compile(
    rf"""\{{\{{[ ]*(?P<quote>["'])(?P<escaped>\{{\{{?|\}}\}})(?P=quote)[ ]*\}}\}}
    | (?P<logic>
        \{{%[-+]?\s*[a-z]+\b[^\n]*?%\}}  # {{% if x %}}
        | \{{\{{[#/^>][ ]*\w[^{{}}\n]*\}}\}}  # Handlebars' blocks
        | \{{\{{-?[ ]*[^\W\d][\w.]*+(?:[ ]*[|+~]|[(\[])[^{{}}\n]*\}}\}}  # a filter or a call
    )
    | \{{\{{(?P<double>[^{{}}\n"]++)\}}\}}
    | \{{(?P<single>{_SINGLE})\}}""",
    re.VERBOSE,
)
_NAME = re.compile(r"[^\W\d][\w .-]*")


class Variable(NamedTuple):
    name: str
    spelling: str  # with its braces
    start: int
    is_certain: bool  # if not, it is a variable only where the data has such a column

    @property
    def is_examples(self) -> bool:
        return self.is_certain and self.name == "examples"


Template = tuple[str | Variable, ...]  # two texts never follow one another


def variables_in(text: str) -> Iterator[Variable]:
    """Those that are certain, and those that depend on the data."""
    return filter(None, map(_variable, _MARK.finditer(text)))


def logic_in(text: str) -> str | None:
    """The first of Jinja's statements or expressions."""
    return next((mark[0] for mark in _MARK.finditer(text) if mark["logic"]), None)


def template_of(text: str, columns: Collection[str]) -> Template:
    """`columns` are the names that are variables although their spelling leaves that open."""
    pieces: list[str | Variable] = []
    end = 0
    for mark in _MARK.finditer(text):
        variable = _variable(mark)
        is_variable = variable is not None and (variable.is_certain or variable.name in columns)
        pieces.append(text[end : mark.start()])
        pieces.append(variable if variable and is_variable else mark["escaped"] or mark[0])
        end = mark.end()
    return joined([*pieces, text[end:]])


def joined(pieces: Iterable[str | Variable]) -> Template:
    whole: list[str | Variable] = []
    for piece in pieces:
        if isinstance(piece, str) and whole and isinstance(whole[-1], str):
            whole[-1] += piece
        elif piece:
            whole.append(piece)
    return tuple(whole)


def filled(template: Template, value: Callable[[Variable], str]) -> str:
    """In one pass, so that braces in a value stay text."""
    return "".join(piece if isinstance(piece, str) else value(piece) for piece in template)


def escaped(text: str) -> str:
    """The template that stands for exactly this text, whatever the data's columns."""
    return re.sub(rf"\{{\{{|\{{(?=%|{_SINGLE}\}})", lambda found: f'{{{{"{found[0]}"}}}}', text)


def spelled(pieces: Iterable[str | Variable]) -> str:
    """With two braces around every variable, as other tools expect."""
    template = joined(pieces)
    return "".join(escaped(p) if isinstance(p, str) else f"{{{{{p.name}}}}}" for p in template)


def _variable(mark: re.Match[str]) -> Variable | None:
    if not (name := (mark["double"] or mark["single"] or "").strip()):
        return None
    return Variable(name, mark[0], mark.start(), bool(mark["double"] and _NAME.fullmatch(name)))
