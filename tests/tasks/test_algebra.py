"""Formulas: agreement with math-verify, and the limits that are put on it."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from icl.errors import UserError
from icl.tasks.replies import algebra
from tests.tasks.test_final_answers import is_right

pytestmark = pytest.mark.slow

LINES = Path(__file__).with_name("math-answers.txt").read_text().splitlines()[1:]
PAIRS = {
    (gold, answer): is_equal
    for gold, *answers in (line.split(" ;; ") for line in LINES)
    for answer, is_equal in zip(answers, (True, False), strict=True)
}
# Each gold and answer that math-verify alone gets wrong, and why.
DIFFERENCES = {
    ("0.0000672", "0.0000671"): "it rounds both to six decimals",
    (r"\frac{1}{2^{99}}", r"\frac{1}{2^{98}}"): "it takes a difference below 1e-15 for none",
    (r"40\%", "0.4"): "it cannot round a percentage that is a whole number",
    ("2000000", r"2 \text{ million}"): "it drops the word as a unit",
    ("4t", "4"): "it drops the t as a unit",
    ("4t", r"4 \cdot t"): "it drops the t as a unit",
    (r"4:30 \text{ p.m.}", r"4:30 \text{ a.m.}"): "it drops the words as units",
    (r"4:30 \text{ p.m.}", r"\text{4:30 p.m.}"): "it reads one as a ratio and one as a name",
    (r"\frac{1}{2} + \frac{3}{2}i", r"\frac{1+3i}{2}"): "it takes the i of 3i to be real",
    (r"1\,200", "1200"): "it does not read a thin space as a mark of thousands",
}


def boxed(answer):
    return rf"So we get $\boxed{{{answer}}}$."


def test_two_hundred_pairs_are_all_judged_rightly_and_as_by_math_verify_but_for_its_known_faults():
    from math_verify import parse, verify

    ours = {(gold, answer): is_right(boxed(answer), gold) for gold, answer in PAIRS}
    assert len(ours) == 200 and ours == PAIRS
    theirs = {
        (gold, answer): verify(
            parse(f"${gold}$", parsing_timeout=0),
            parse(boxed(answer), parsing_timeout=0),
            timeout_seconds=0,
        )
        for gold, answer in PAIRS
    }
    assert {pair for pair in PAIRS if ours[pair] != theirs[pair]} == set(DIFFERENCES)


def test_an_endless_comparison_in_a_thread_is_wrong_and_the_next_is_made(monkeypatch, caplog):
    with ThreadPoolExecutor(2) as threads:
        with monkeypatch.context() as patch:
            patch.setattr(algebra, "SECONDS", 0.2)
            assert not threads.submit(is_right, boxed("9^{9^{9^{9}}}"), "2").result()
        assert "too costly" in caplog.text
        replies = [boxed(rf"\sqrt{{{number}}}") for number in (49, 50, 51, 7 * 7)]
        assert list(threads.map(is_right, replies, "7777")) == [True, False, False, True]


def test_no_text_but_a_number_or_a_name_reaches_sympys_eval(monkeypatch, tmp_path):
    from sympy import Number, sympify
    from sympy.parsing import sympy_parser

    from icl.tasks.replies.algebra_process import refuse_code

    code = f"open('{tmp_path}/written', 'w')"
    monkeypatch.setattr(sympy_parser, "stringify_expr", sympy_parser.stringify_expr)  # to restore
    refuse_code()
    with pytest.raises(ValueError, match="Neither a number nor a name"):
        sympify(code)
    assert Number("1.5") == 1.5
    assert not is_right(boxed(f"1^2 + {code}"), "1")
    assert not list(tmp_path.iterdir())


def test_plain_numbers_and_words_need_no_algebra():
    program = (
        "import sys, psutil; from icl.tasks.replies.same_answer import is_same_answer as same;"
        "print(same('$1,000', '1000'), same('17', '18'), same('Ansa', 'Tey'), same('', '2'),"
        "'sympy' in sys.modules, psutil.Process().children())"
    )
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    assert printed == "True False False False False []\n"


def test_a_library_that_does_not_start_is_an_error_and_no_wrong_answer(monkeypatch, tmp_path):
    monkeypatch.setattr(algebra, "_idle", [])
    monkeypatch.setattr(algebra, "_PROGRAM", tmp_path / "missing.py")
    with pytest.raises(UserError, match="math-verify"):
        is_right(boxed(r"\sqrt{12321}"), "111")
