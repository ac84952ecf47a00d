import subprocess
import sys

from hypothesis import given
from hypothesis import strategies as st

from icl.analysis.labels import cell_names, label_cells

BASE = {"model": "m", "dataset": "d", "perturbation": "gold", "k": 4, "limit": None}
BASE |= {"prompt": "default", "selection": "random", "model.dtype": "float32"}


def names(*changes):
    return [label[:2] for label in label_cells([BASE | change for change in changes])]


def test_only_what_varies_is_named():
    repeat = {"perturbation": "repeat", "perturbation.rate": 1.0}
    assert names({}, repeat | {"perturbation.times": 2}, repeat | {"perturbation.times": 8}) == [
        ("m on d", "gold"),
        ("m on d", "repeat times=2"),
        ("m on d", "repeat times=8"),
    ]
    assert names({}, {"limit": 5})[0] == ("m on d (limit=all)", "gold")


def test_a_cells_name_ends_in_what_is_swept():
    assert cell_names([BASE]) == ["m d gold k=4"]
    repeat = BASE | {"perturbation": "repeat", "perturbation.times": 2}
    grid = [repeat, repeat | {"prompt": "short", "perturbation.times": 8}]
    assert cell_names(grid) == [
        "m d repeat times=2 k=4 prompt=default",
        "m d repeat times=8 k=4 prompt=short",
    ]


def test_a_setting_that_only_follows_its_option_is_not_named():
    assert names({}, {"model": "big", "model.dtype": "bfloat16"})[1] == ("big on d", "gold")


def test_a_partial_rate_is_named_even_if_it_is_the_only_one():
    assert names({"perturbation": "permute", "perturbation.rate": 0.5})[0][1] == "permute rate=0.5"


def test_no_demos_does_not_make_the_selection_vary():
    no_demos = {key: value for key, value in BASE.items() if key != "selection"}
    labels = label_cells([BASE, no_demos | {"perturbation": "no_demos", "k": 0}])
    assert {label.panel for label in labels} == {"m on d"}


CHANGES = st.dictionaries(
    st.sampled_from(["prompt", "prompt.x", "perturbation", "perturbation.x", "model.x"]),
    st.sampled_from(["a", "b", "long " * 20 + "a", "long " * 20 + "b", "line\nbreak"]),
)


@given(st.lists(CHANGES, unique_by=lambda change: frozenset(change.items())))
def test_different_cells_never_share_a_name(changes):
    assert len(set(names(*changes))) == len(changes)


def test_labels_and_options_import_nothing_heavy():
    code = "import sys, icl.analysis.labels, icl.analysis.options; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
