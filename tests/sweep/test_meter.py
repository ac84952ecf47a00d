import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl.sweep.worker import Meter


@given(st.lists(st.tuples(st.floats(0, 100), st.integers(1, 999)), min_size=1, max_size=9))
def test_a_burst_of_answers_is_billed_by_work_and_no_time_is_lost(answers):
    meter = Meter()
    for seconds, work in answers:
        meter.add(seconds, work)
    seconds, work = map(sum, zip(*answers, strict=True))
    shares = [meter.take(own) for _, own in answers]
    assert shares == pytest.approx([seconds * own / work for _, own in answers], abs=1e-9)
