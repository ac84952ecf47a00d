import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from icl.errors import UserError
from tests.data.writers import WRITERS, read, write_jsonl

AWKWARD = ["007", "NA", "1.10", "TRUE", "null", "a,b", '"', "'", "\\", "\n", "\r\n", "\t", ";"]
AWKWARD += ["${oc.env:HOME}", "{answer}", "<|endoftext|>", "=1+1", "['a']", "\u2028", "\x85"]
ROWS = [
    {"question": f"Question {n}?", "answers": ["é", str(n)], "context": f"Passage {n}."}
    for n in range(3)
]


def texts(name):
    # XML, and so a workbook, cannot hold control characters, and folds carriage returns.
    is_xml = name.endswith("xlsx")
    characters = st.characters(codec="utf-8", exclude_categories=["Cc", "Cn"] if is_xml else [])
    awkward = [text for text in AWKWARD if not (is_xml and "\r" in text)]
    pieces = st.lists(st.text(characters, max_size=5) | st.sampled_from(awkward), max_size=4)
    return pieces.map(lambda parts: "".join(parts).strip()).filter(bool)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("properties")


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=25)
@given(data=st.data())
def test_any_text_survives_every_format_with_the_same_ids(folder, name, data):
    text = texts(name)
    answers = st.lists(text, min_size=1, max_size=3, unique=True)
    row = st.fixed_dictionaries({"question": text, "answers": answers, "context": text})
    rows = data.draw(st.lists(row, min_size=1, max_size=3))
    WRITERS[name](folder / name, rows)
    found = read(folder / name)
    assert [(e.question, list(e.answers), e.context) for e in found] == [
        (row["question"], row["answers"], row["context"]) for row in rows
    ]
    write_jsonl(folder / "reference.jsonl", rows)
    assert found == read(folder / "reference.jsonl")


def assert_data_or_our_error(path, content):
    with contextlib.suppress(UserError):
        examples = read(path, content)
        assert len({example.id for example in examples}) == len(examples) > 0
        for example in examples:
            assert example.question and all(example.answers)
            "".join([example.id, example.question, *example.answers]).encode()


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=40)
@given(at=st.floats(0, 1), cut=st.integers(0, 30) | st.just(10**6), junk=st.binary(max_size=12))
def test_a_damaged_file_gives_data_or_our_error(folder, name, at, cut, junk):
    whole = folder / f"whole-{name}"
    if not whole.exists():
        WRITERS[name](whole, ROWS)
    content = whole.read_bytes()
    start = int(at * len(content))
    assert_data_or_our_error(folder / name, content[:start] + junk + content[start + cut :])


@given(st.binary(), st.sampled_from(["a.csv", "a.json", "a.xlsx"]), st.booleans())
def test_any_bytes_give_data_or_our_error(folder, content, name, with_header):
    assert_data_or_our_error(folder / name, b"question,answer\n" * with_header + content)


KEYS = ["question", "answer", "answers", "context", "id", "qas", "data", "paragraphs", "text"]


@settings(max_examples=150)
@given(
    st.recursive(
        st.none() | st.booleans() | st.floats() | st.sampled_from(["", "a", "['a']"]),
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner),
        max_leaves=10,
    )
)
def test_any_json_shape_gives_data_or_our_error(folder, value):
    write_jsonl(folder / "shape.json", [value])
    assert_data_or_our_error(folder / "shape.json", None)
