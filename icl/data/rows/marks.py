"""Right answers that are marked and not named: by scores, or by a 1 among 0s."""

import re
from collections.abc import Mapping
from typing import Any

from icl.data.rows.values import by_plain_name, parsed
from icl.errors import UserError, require

_SCORE = re.compile(r"-?\d+\.?\d*")
_SCORE_KEYS = ("score", "correct", "iscorrect", "label")


class Places(list[str]):
    """The places of the best marks, counted from 0."""

    out_of: int


def is_bit(value: Any) -> bool:
    return _score(value) in (0, 1)


def is_list(value: Any) -> bool:
    scores = _scores(value)
    return len(scores) > 1 and None not in scores


def is_one_hot(value: Any) -> bool:
    return is_list(value) and set(_scores(value)) <= {0, 1}


def best(value: Any) -> Places:
    """Where the highest score is. Where all are 0, nothing is marked."""
    require(is_list(value), f"the options' scores are not all numbers: {value!r:.60}. Mend them.")
    scores = [score or 0 for score in _scores(value)]
    top = max(scores) if any(scores) else None
    places = Places(str(place) for place, score in enumerate(scores) if score == top)
    places.out_of = len(scores)
    return places


def hot_column(cells: Mapping[str, Any]) -> str:
    """The name of the one column that holds a 1."""
    hot = [name.strip() for name, cell in cells.items() if _score(cell) == 1]
    require(
        len(cells) > 1 and len(hot) < 2 and all(map(is_bit, cells.values())),
        f"there is no column 'answer', and {list(cells)!r:.200} do not mark one label with a 1 "
        "among 0s. Name the answer's column with dataset.answer_column=NAME.",
    )
    return "".join(hot)


def are_scored(value: Any) -> bool:
    scores = [score for _, score in _scored(value)]
    # 0 and 1, since {"A": 3, "B": 4} and ARC's labels 1 to 4 are options and no scores.
    return is_list(scores) and all(0 <= (_score(score) or 0) <= 1 for score in scores)


def scored_texts(value: Any) -> list[Any]:
    if not (pairs := _scored(value)):
        raise UserError(f'the options are not scored, as in {{"yes": 1, "no": 0}}: {value!r:.60}.')
    return [text for text, _ in pairs]


def best_scored(value: Any) -> Places:
    return best([score for _, score in _scored(value)])


def _scored(value: Any) -> list[tuple[Any, Any]]:
    """Each option with its score."""
    is_spelled = isinstance(value, str) and value.startswith(("{", "[{"))
    match value := parsed(value) if is_spelled else value:
        case {"choices": list() as texts, "labels": list() as scores} if len(texts) == len(scores):
            return list(zip(texts, scores, strict=True))
        case dict():  # Parquet gives a row the keys of all the others too, with no value
            return [(text, score) for text, score in value.items() if score is not None]
        case [dict(), *_] if all(isinstance(item, dict) for item in value):
            items = [by_plain_name(item) for item in value]
            key = next((key for key in _SCORE_KEYS if key in items[0]), "")
            return [(item.get("text", item), item.get(key)) for item in items]
    return []


def _scores(value: Any) -> list[float | None]:
    if isinstance(value, str) and value.startswith("[") and value.endswith("]"):
        value = value[1:-1].replace(",", " ").split()  # as pandas and NumPy write it into a cell
    return list(map(_score, value)) if isinstance(value, list) else []


def _score(value: Any) -> float | None:
    text = str(value).strip().lower()
    return float(text) if _SCORE.fullmatch(text) else {"true": 1.0, "false": 0.0}.get(text)
