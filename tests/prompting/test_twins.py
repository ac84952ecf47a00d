"""No question is shown its twin."""

import json
from dataclasses import dataclass, replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import icl
from icl.data.twins import twins_in, wording
from icl.prompting.selection import BalancedSelection, FixedSelection
from icl.prompting.window import Window
from icl.types import Dataset, Example
from tests.options import perturbation_of
from tests.tasks.asking import builder_of

COUNT = 12
POOL = [
    Example(f"p{i}", f"well known cup {i}, final?", (f"team{i}",), rationale=f"So team{i} won.")
    for i in range(COUNT)
]
QUERIES = [Example(f"q{i}", f"Well-known cup {i} (final)?", (f"team{i}",)) for i in range(COUNT)]
CUPS = Dataset("cups", POOL, QUERIES, "", open_book=False)


def is_twin(shown, asked, *others, is_labelled=False):
    dataset = Dataset("given", [shown, *others], [asked], "", shown.context is not None)
    return 0 in twins_in(dataset, is_labelled).of(asked)


def shown_ids(prompt):
    return [demo.id for demo in prompt.head.shown]


def cups(*overrides, **changes):
    return replace(builder_of(*overrides, dataset=CUPS), **changes)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("well known cup 12, final?", "well-known cup 12 (final)?"),
        ("Who is O'Brien of the U.S.?", "who is o’brien of the US"),
        ("Where is the Café?", "Where is the Cafe\u0301 ?"),
        ("Where is the Café?", "Where is the cafe?"),
        ("Cup １２ ﬁnal", "Cup 12 final"),
        ("Is it well\u00adknown\u200b?", "Is it\u00a0well  known…"),
        ("Who won in 2010–11?", "Who won in 2010-11?"),
        ("Who sold 1,000 [cars]?", "Who sold 1000 cars?"),
        ("What is 12 - 3?", "What is 12−3"),
        ("谁赢了《世界杯》？", "谁 赢了 世界杯"),
        ("STRASSE — wo?", "Straße: wo"),
    ],
)
@pytest.mark.parametrize("answer", ["Paris", "Paris, France"])
def test_another_spelling_is_a_twin(one, other, answer):
    assert is_twin(Example("p", one, ("Paris",)), Example("q", other, (answer,)))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("1+23", "12+3"),
        ("6-2", "6/2"),
        ("6+2", "6*2"),
        ("(1+2)*3", "1+2*3"),
        ("Double 3.5", "Double 35"),
        ("Double -5", "Double 5"),
        ("Who made C++?", "Who made C#?"),
        ("Who made C?", "Who made C#?"),
        ("काल", "कुल"),
        ("😀", "😡"),
    ],
)
def test_another_sum_or_word_is_another_question(one, other):
    assert not is_twin(Example("p", one, ("a",)), Example("q", other, ("b",)))


@given(st.lists(st.sampled_from(["Cup", "12", "é", "x", "ß", "杯"]), min_size=1), st.data())
def test_what_stands_between_the_words_does_not_change_a_wording(words, data):
    joints = st.sampled_from([" ", "-", " (", "), ", "\u00a0", " — ", "_", "/", "?\n", " #"])
    respelled = "".join(word.upper() + data.draw(joints) for word in words)
    assert wording(respelled) == wording(" ".join(words))


def test_the_same_wording_is_another_question_where_the_passage_decides_its_answer():
    asked = Example("q", "Who is speaking?", ("Ann",), "Hello, said Ann.")
    elsewhere = replace(asked, question="Who is speaking", context="Ann said no.")
    bob = Example("b", "Who is speaking?", ("Bob",), "Hello, said Bob.")
    assert is_twin(replace(elsewhere, context="hello said Ann"), asked, bob)
    assert is_twin(elsewhere, asked)
    assert not is_twin(bob, asked) and not is_twin(elsewhere, asked, bob)
    assert not is_twin(elsewhere, asked, is_labelled=True)


def test_options_and_documents_are_inputs_too():
    asked = Example("q", "Which is a bird?", ("owl",), choices=("owl", "cat"))
    assert is_twin(replace(asked, choices=("dog", "owl")), asked)
    assert not is_twin(replace(asked, answers=("hen",), choices=("hen", "cat")), asked)
    assert not is_twin(replace(asked, context="One premise."), replace(asked, context="Another."))
    document = Example("q", "", ("A summary.",), "A well-known text.")
    assert is_twin(Example("p", "", ("Another.",), "A well known text"), document)
    assert not is_twin(replace(document, context="A little-known text."), document)


@pytest.mark.parametrize("selection", ["random", "per_query", "bm25"])
def test_a_twin_gives_way_to_the_next_and_no_other_prompt_changes(selection):
    for k in (1, 3, COUNT):
        builder = cups(f"selection={selection}", k=k)
        permuted = replace(builder, perturbation=perturbation_of("permute")).build(QUERIES, 0)
        whole_lists = builder.selection.choose(CUPS, QUERIES, COUNT, 0)
        for own, prompt in enumerate(builder.build(QUERIES, 0)):
            expected = [f"p{place}" for place in whole_lists[own] if place != own][:k]
            assert shown_ids(prompt) == shown_ids(permuted[own]) == expected


def test_a_twin_that_the_window_leaves_out_changes_nothing():
    window = Window(350, lambda requests: [100 * r.prompt.count("Question") for r in requests])
    builder = cups(k=6, window=window)
    (choice,) = builder.selection.choose(CUPS, QUERIES[:1], 6, 0)
    (prompt,) = builder.build([QUERIES[choice[4]]], 0)
    assert shown_ids(prompt) == [f"p{place}" for place in choice[:2]]


def test_a_fixed_list_goes_on_to_its_next_id_or_shows_one_fewer(caplog):
    fixed = FixedSelection(name="fixed", ids=("p0", "p1", "p2"))
    for k in (2, 3):
        assert shown_ids(cups(selection=fixed, k=k).build(QUERIES[:1], 0)[0]) == ["p1", "p2"]
    cups(selection=fixed, k=2).check()
    assert "12 questions of cups have a twin" in caplog.text


def labelled(*overrides):
    def relabelled(examples):
        return [replace(each, answers=("abc"[i % 3],)) for i, each in enumerate(examples)]

    dataset = replace(CUPS, pool=relabelled(POOL), questions=relabelled(QUERIES))
    return builder_of("task=choice", *overrides, dataset=dataset)


def test_a_balanced_draw_stays_balanced_and_nested():
    builder = replace(labelled(), selection=BalancedSelection(name="balanced"))
    few, many, whole = (
        replace(builder, k=k).build(builder.dataset.questions, 0) for k in (2, 9, 12)
    )
    for own in range(COUNT):
        assert sorted(demo.answer for demo in many[own].head.shown) == sorted("abc" * 3)
        assert shown_ids(few[own]) == shown_ids(many[own])[:2] == shown_ids(whole[own])[:2]
        assert sorted(shown_ids(whole[own])) == sorted(f"p{i}" for i in range(COUNT) if i != own)


@pytest.mark.parametrize("name", ["random_answer", "same_type", "swap_rationale"])
def test_a_perturbation_borrows_nothing_from_a_twin(name):
    builder = cups("task=reasoning", f"perturbation={name}")
    stranger = Example("s", "Who else?", ("nobody",))
    shared, *prompts = builder.build([stranger, *QUERIES], 0)
    for own, prompt in enumerate(prompts):
        assert f"team{own}." not in prompt.request.prompt.replace(" won", "")
        assert prompt.head.changed == 4
        is_touched = f"p{own}" in {*shared.head.lenders, *shown_ids(shared)}
        assert (prompt.head.shown != shared.head.shown) == is_touched
    assert shared.head.lenders - set(shown_ids(shared))


def test_a_label_that_is_borrowed_from_a_twin_gives_nothing_away_and_stays():
    builder = labelled("perturbation=random_answer")
    shared, *prompts = builder.build([Example("s", "Else?", ("a",)), *builder.dataset.questions], 0)
    lender = min(shared.head.lenders - set(shown_ids(shared)))
    assert prompts[int(lender[1:])].head is shared.head


@dataclass(frozen=True, kw_only=True)
class Copier(icl.Backend):
    """Copies the answer of the demonstration that has the query's number."""

    def complete(self, requests):
        for request in requests:
            *demos, query = request.prompt.split("\n\n")
            number = "".join(filter(str.isdigit, query))
            answers = [demo.split()[-1] for demo in demos if f" {number}," in demo]
            yield request, icl.Completion(f" {answers[0]}" if answers else " unknown")


def test_a_model_that_only_copies_gains_nothing(tmp_path):
    for name, examples in (("train", POOL), ("eval", QUERIES)):
        rows = (json.dumps({"question": e.question, "answer": e.answers[0]}) for e in examples)
        (tmp_path / f"{name}.jsonl").write_text("\n".join(rows))
    (tmp_path / "model").mkdir()
    (tmp_path / "model/copier.yaml").write_text(f"_target_: {__name__}.Copier\nname: copier\n")
    summary = icl.run(
        *("model=copier", "dataset=file", "k=8", "seeds=0", "selection=random,bm25"),
        *(f"dataset.{name}={tmp_path}/{name}.jsonl" for name in ("train", "eval")),
        *(f"output_dir={tmp_path}/study", "cache_dir=null", "wandb.mode=disabled"),
        "report.figures=false",
        config_dir=tmp_path,
    )
    assert (list(summary["em"]), list(summary["k_shown"])) == ([0, 0], [8, 8])
