"""Reading a study a second time, with what the first reading holds."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from icl.analysis.loading import read_contents
from tests.analysis.synthetic import write_cell

STEPS = st.tuples(
    st.sampled_from(["gold", "permute"]), st.integers(0, 12), st.none() | st.sampled_from([20, 80])
)


@settings(max_examples=25)
@given(st.lists(STEPS, min_size=2, max_size=8))
def test_whatever_was_added_replaced_or_deleted_it_equals_a_fresh_reading(steps):
    with tempfile.TemporaryDirectory() as name:
        folder, contents = Path(name), None
        for perturbation, seed, score in steps:
            write_cell(
                folder, perturbation, 2, score or 0, seeds=[seed], n=40, questions_per_seed=7
            )
            if score is None:
                shutil.rmtree(next(folder.glob(f"cells/*/*/{perturbation}*/seed{seed}")))
            contents, fresh = read_contents([folder], earlier=contents), read_contents([folder])
            for ours, theirs in zip(contents.records, fresh.records, strict=True):
                assert (ours.folder, ours.seed_number) == (theirs.folder, theirs.seed_number)
                assert ours.totals == theirs.totals
                np.testing.assert_equal(tuple(ours.asked), tuple(theirs.asked))
                np.testing.assert_equal(ours.answers, theirs.answers)
