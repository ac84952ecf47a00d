import io
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.text import Text

from icl.reporting import console
from icl.reporting.console import printable
from icl.sweep import terminal as sweep_terminal

ESCAPES = "\x1b]0;title\x07\x1b[2J\x9b31m\r\u202e"
SPELLED = r"\x1b]0;title\x07\x1b[2J\x9b31m\r\u202e"


@given(st.text(st.characters()))
def test_no_control_character_is_left_in_printable_text(text):
    shown = printable(text).replace("\n", "").replace("\t", "")
    assert not {"Cc", "Cs"} & set(map(unicodedata.category, shown))


def test_text_in_any_script_is_printed_as_it_is():
    text = "Łódź 不满意 می\u200cخواهم 👩\u200d🔬 C:\\new\tend\n"
    assert printable(text) == text


@pytest.mark.parametrize("show", [sweep_terminal.note, sweep_terminal.error])
def test_a_note_spells_out_escapes(capsys, show):
    show(f"the label {ESCAPES}")
    assert capsys.readouterr().err.endswith(f"the label {SPELLED}\n")


@pytest.mark.parametrize("kind", [Text, Path])
def test_what_is_no_string_cannot_reach_the_terminal_either(capsys, kind):
    console.stdout.print(kind("\x1b[2J"))
    assert capsys.readouterr().out == "\\x1b[2J\n"


def test_a_table_with_escapes_stays_aligned(capsys):
    console.show_table(ESCAPES, [ESCAPES, "share"], [["yes", "10"], [ESCAPES, "90"]])
    title, header, _, first, second = io.StringIO(capsys.readouterr().out.strip())
    assert title == SPELLED + "\n" and second.startswith(SPELLED)
    assert header.index("share") == first.index("10") == second.index("90")
