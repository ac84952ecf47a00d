import pytest

from icl.analysis.notes import Remark
from icl.reporting import wording
from icl.reporting.main_table import MARKS
from icl.stats.verdicts import Verdict
from icl.storage.manifest import Stop
from icl.storage.records import Change


@pytest.mark.parametrize(
    ("members", "words"),
    [(Remark, wording.REMARKS), (Change, wording.CHANGES), (Stop, wording.STOPS), (Verdict, MARKS)],
)
def test_every_member_of_an_enum_has_words(members, words):
    assert set(words) == set(members)
