import math

import pytest

from icl.reporting.text.quantities import number
from icl.tasks.measure import LOGPROB


@pytest.mark.parametrize(
    ("value", "text"),
    [(-0.004, "−0.00"), (0.004, "+0.00"), (-1e-15, "+0.00"), (-0.0, "+0.00"), (math.nan, "")],
)
def test_a_number_that_rounds_to_zero_keeps_its_true_sign(value, text):
    assert number(value, LOGPROB, "+") == text
