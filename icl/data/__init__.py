"""Sources of questions, and the readers behind them. docs/data.md is the manual."""

from icl.data.files import read_examples
from icl.data.options import ReadOptions, Shape
from icl.data.source import Source, language_code, require_known_exclusions

__all__ = [
    "ReadOptions",
    "Shape",
    "Source",
    "language_code",
    "read_examples",
    "require_known_exclusions",
]
