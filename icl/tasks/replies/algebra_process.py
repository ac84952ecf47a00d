"""The process in which math-verify compares formulas. `algebra.py` starts it and watches it.

It first prints its process id. Then, for each line `[formula, gold, has_units]`, a line of JSON.
"""

import faulthandler
import json
import logging
import os
import re
import sys
from typing import Any

from latex2sympy2_extended import NormalizationConfig
from math_verify import LatexExtractionConfig, parse, verify
from sympy.core import random
from sympy.parsing import sympy_parser

_ORPHAN_SECONDS = 300  # after which it ends itself, in case the process that watched it was killed
_DIGITS = 60  # math-verify's own 15 would make all numbers below 1e-15 equal


def refuse_code() -> None:
    """sympy gives any string that reaches it to `eval`. From now on only a number or a name."""
    as_code = sympy_parser.stringify_expr

    def checked(text: str, *rest: Any) -> Any:
        if not re.fullmatch(r"[-+]?[0-9.]+([eE][-+]?[0-9]+)?|[A-Za-z]\w*", text.strip()):
            raise ValueError(f"Neither a number nor a name: {text!r}")
        return as_code(text, *rest)

    sympy_parser.stringify_expr = checked


def is_same(formula: str, gold: str, has_units: bool) -> bool:
    rules = NormalizationConfig(units=has_units, malformed_operators=True, nits=True)
    # Only the whole box is read. By default, a formula that fails to parse is searched for parts.
    box = LatexExtractionConfig(
        try_extract_without_anchor=False, boxed_match_priority=0, normalization_config=rules
    )

    def read(latex: str) -> Any:
        return parse(f"\\boxed{{{latex}}}", [box], "first_match", "first_match", parsing_timeout=0)

    random.seed(0)  # sympy tries some identities at random points
    return bool(verify(read(gold), read(formula), numeric_precision=_DIGITS, timeout_seconds=None))


def main() -> None:
    logging.disable()
    refuse_code()
    replies, sys.stdout = sys.stdout, sys.stderr  # ANTLR prints its complaints
    print(os.getpid(), file=replies, flush=True)
    for line in sys.stdin:
        faulthandler.dump_traceback_later(_ORPHAN_SECONDS, exit=True)
        print(json.dumps(is_same(*json.loads(line))), file=replies, flush=True)
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    main()
