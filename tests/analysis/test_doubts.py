"""What a sample cannot show: answers that were lost, and classes that were not asked."""

import pytest

from icl.analysis.answers import count_copies
from icl.types import Example
from tests.analysis.synthetic import write_cell
from tests.analysis.test_build import headline, row

CHOICE = ("accuracy", "macro_f1")
LOST = {"prediction": None, "em": None, "f1": None, "logprob": None}


@pytest.mark.parametrize(
    ("one", "other", "copies"),
    [
        ({"question": "Who is it?"}, {"question": "who  is it"}, 1),
        ({"question": "A well-known cup (final)?"}, {"question": "a well known cup, final"}, 1),
        ({"question": "Café?"}, {"question": "Cafe\u0301?"}, 1),
        ({"question": "6/2?"}, {"question": "6-2?"}, 0),
        ({"question": "3.5?"}, {"question": "3,5?"}, 0),
        ({"context": "Ada spoke."}, {"context": "Bo spoke."}, 0),
        ({"choices": ("a", "b")}, {"choices": ("b", "a")}, 1),
        ({"choices": ("a", "b")}, {"choices": ("c", "d")}, 0),
    ],
)
def test_a_copy_asks_the_same_with_the_same_passage_and_choices(one, other, copies):
    usual = {"id": "q", "question": "Which?", "answers": ("a",)}
    assert count_copies([Example(**usual | one), Example(**usual | other)]) == copies


def write_labels(folder, perturbation, refused=range(0), cell=None, **more):
    """A model that is right on all of the asked questions, which are of two classes of three."""

    def label(index, line):
        gold = "ab"[index % 2]
        line |= {"answers": [gold], "prediction": gold, "accuracy": 1.0, "macro_f1": 1.0}
        if index in refused:
            line |= LOST | {"accuracy": None, "macro_f1": None}
        else:
            line["choices"] = ["a", "b", "rare"]

    facts = {"method": "generate", "chance": 33.3, "majority": 50.0}
    facts = {} if len(refused) == 400 else facts
    write_cell(
        folder, perturbation, n=400, edit=label, measures=CHOICE, cell=cell, metrics=facts, **more
    )


@pytest.mark.parametrize(
    ("stored", "verdict"),
    [
        ({"classes": {"a": 4990, "b": 4990, "rare": 20}}, "inconclusive"),
        ({"questions_available": 10_000}, "inconclusive"),
        ({"classes": {"a": 5000, "b": 5000}}, "equivalent"),
        ({"questions_available": 400}, "equivalent"),
    ],
)
def test_macro_f1_is_not_equivalent_while_a_class_was_not_asked(tmp_path, report, stored, verdict):
    for name in ("gold", "permute"):
        write_labels(tmp_path, name, cell=stored)
    built = report()
    found = headline(built, "permute", measure="macro_f1")
    assert (found.verdict, headline(built, "permute", measure="accuracy").verdict) == (
        verdict,
        "equivalent",
    )
    assert (found.low < -33) == ("“rare”, not yet asked" in found.note) == (verdict != "equivalent")
    assert headline(report(margin=90), "permute", measure="macro_f1").verdict == verdict


def test_refusals_withhold_a_verdict_on_macro_f1(tmp_path, report):
    write_labels(tmp_path, "gold", cell={"questions_available": 400})
    write_labels(tmp_path, "permute", range(100), cell={"questions_available": 400})
    note = headline(report(), "permute", measure="macro_f1").note
    assert note.startswith("withheld") and note.endswith("−25.0 to +0.0")


def test_a_choice_cell_whose_first_seed_was_wholly_refused_is_reported(tmp_path, report):
    write_labels(tmp_path, "gold", range(400), seeds=[0])
    write_labels(tmp_path, "gold", seeds=[1, 2])
    write_labels(tmp_path, "permute", range(400))
    built = report(figures=True)
    assert (row(built.summary, "gold").accuracy, built.summary.seeds.tolist()) == (100, [2, 0])
    assert built.labels and "method generate" in built.page.read_text()
    assert not built.warnings


def test_a_cut_control_counts_and_a_log_probability_is_not_cut(tmp_path, report):
    def cut_control(index, line):
        scores = {key: line[key] for key in LOST}
        line["control"] = scores | {"is_cut": index % 2 == 0}

    measures = ("em", "f1", "logprob")
    write_cell(tmp_path, measures=measures)
    write_cell(tmp_path, "repeat", edit=cut_control, measures=measures)
    built = report()
    assert headline(built, "repeat").note.startswith("withheld: with the cut replies")
    assert headline(built, "repeat", measure="logprob").verdict == "equivalent"


def test_replies_that_are_cut_in_both_cells_are_not_taken_for_agreement(tmp_path, report):
    def cut(index, line):
        line |= {"is_cut": True, "em": 0.0, "f1": 0.0} if index % 2 else {}

    for name in ("gold", "permute"):
        write_cell(tmp_path, name, edit=cut, metrics={"cut": 100})
    found = headline(report(margin=10), "permute")
    assert (found.verdict, found["flags"]) == ("inconclusive", "50% cut against 50%")


def test_refusals_withhold_a_verdict_between_two_models(tmp_path, report):
    def refuse(index, line):
        line |= LOST if index % 2 else {}

    for model in ("a", "b"):
        write_cell(tmp_path, settings={"model": model})
    write_cell(tmp_path, "permute", settings={"model": "a"})
    write_cell(tmp_path, "permute", settings={"model": "b"}, edit=refuse)
    between = report(margin=10).analysis.between_variants
    found = {(b.perturbation, b.baseline): b.headline for b in between if b.measure.name == "em"}
    assert found["gold", None].verdict == "equivalent"
    assert found["permute", None].is_withheld and found["permute", "gold"].is_withheld


def test_answers_where_the_reference_was_refused_withhold_a_verdict_on_agreement(tmp_path, report):
    def answer(index, line):
        line |= {"prediction": "a"} if line["changed"] or index % 2 else LOST

    for name in ("gold", "permute"):
        write_cell(tmp_path, name, edit=answer)
    found = headline(report(measure="agreement", margin=10), "permute", measure="agreement")
    assert found.verdict == "inconclusive"
    assert found.note.startswith("withheld") and "−50.0 to +0.0" in found.note
