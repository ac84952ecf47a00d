"""The layouts of passages that come in several pieces."""

from typing import Any

from icl.data.rows.values import by_plain_name, parse_cell, spelling, step_into
from icl.errors import UserError


def from_cell(cell: str) -> Any:
    """The list that pandas wrote into a table's cell. Text that is no such list stays text."""
    try:
        value = parse_cell(cell.strip())
        return value if isinstance(joined(value, " "), str) and value else cell
    except UserError:
        return cell


def is_ranked(value: Any) -> bool:
    """DPR lists the passages that were retrieved, best first, each with its `text`."""
    is_records = isinstance(value, list) and bool(value) and isinstance(value[0], dict)
    return is_records and "text" in by_plain_name(value[0])


def joined(value: Any, separator: str) -> Any:
    """The pieces as one text, in their order. Any other value is returned as it is."""
    if isinstance(value, dict) and {"title", "sentences"} <= by_plain_name(value).keys():
        # The hub stores HotpotQA as one list of titles and one list of their sentences.
        titles, sentences = step_into(value, "title"), step_into(value, "sentences")
        is_parallel = isinstance(titles, list) and isinstance(sentences, list)
        if is_parallel and len(titles) == len(sentences):
            value = [list(pair) for pair in zip(titles, sentences, strict=True)]
    if not isinstance(value, list):
        return value
    if any(isinstance(piece, list | dict) for piece in value):
        separator = "\n"
    return separator.join(filter(None, map(_paragraph, value)))


def _paragraph(piece: Any) -> str:
    match by_plain_name(piece) if isinstance(piece, dict) else piece:
        case {"paragraphtext": text, **rest} | {"text": text, **rest}:  # MuSiQue
            title = rest.get("title")
        case [title, list() as text]:  # HotpotQA
            pass
        case _:
            title, text = None, piece
    sentences = text if isinstance(text, list) else [text]
    body = " ".join(filter(None, (spelling(each, "context").strip() for each in sentences)))
    title = spelling(title, "context").strip()
    return f"{title}: {body}" if title and body else body
