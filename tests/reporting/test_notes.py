import pytest

from icl.analysis.notes import Remark
from icl.reporting.tables.main import MARKS
from icl.reporting.text import notes
from icl.stats.verdicts import Verdict
from icl.storage.manifest import Stop
from icl.storage.records import Change


@pytest.mark.parametrize(
    ("members", "words"),
    [(Remark, notes.REMARKS), (Change, notes.CHANGES), (Stop, notes.STOPS), (Verdict, MARKS)],
)
def test_every_member_of_an_enum_has_words(members, words):
    assert set(words) == set(members)
