from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl.tasks.long_answer import LongAnswer
from icl.types import Completion, Dataset, Example
from tests.tasks.asking import builder_of, scored

TASK = LongAnswer(name="long_answer", budget=128)


def data(*references, language="en"):
    return Dataset("given", [], [Example("e", "", references, "A text.")], "", True, language)


def rouge(reply, dataset):
    answer = TASK.answer_given(reply, dataset.questions[0], dataset)
    return [measure.compute(answer) for measure in TASK.measures(dataset)]


def test_each_rouge_is_stemmed_and_the_best_over_the_references():
    references = data("mats on sat cats", "cat sat down there")
    assert rouge("Cat sat\non mat", references) == pytest.approx([1, 1 / 3, 1 / 2])


@pytest.mark.parametrize(
    ("language", "reply", "reference"),
    [
        ("ru", "Кошка спит!", "кошка ест"),
        ("zh", "猫睡。", "猫吃"),
        ("fr", "e\u0301te\u0301 chaud", "été froid"),
        ("hi", "बिल्ली सोती", "बिल्ली खाती"),
        ("km", "កខ", "កគ"),
        ("my", "ကခ", "ကဂ"),
        ("lo", "ກຂ", "ກຄ"),
    ],
)
def test_words_are_split_by_their_script_whatever_the_language_is_said_to_be(
    language, reply, reference
):
    for said in (language, "en"):
        for rules in ("general", "squad"):
            dataset = replace(data(reference, language=said), normalization=rules)
            assert rouge(reply, dataset)[0] == 0.5
            assert rouge(reference, dataset) == [1, 1, 1]


def test_english_under_official_rules_is_split_as_rouge_score_splits_it():
    official = data("the naïve models learn slowly")
    assert rouge("na ve", official)[0] == pytest.approx(1 / 2)
    assert rouge("na ve", replace(official, normalization="general"))[0] == 0


@given(*[st.text("abeds ing.'-_1\n", max_size=30)] * 2)
def test_on_ascii_the_general_rules_are_rouge_scores_own(reply, reference):
    official = data(reference)
    assert rouge(reply, official) == rouge(reply, replace(official, normalization="general"))


def test_references_longer_than_the_budget_are_noticed(caplog):
    TASK.check(data("word " * 200))
    assert "model.max_new_tokens" in caplog.text


def test_a_document_needs_no_question_and_a_reply_spans_lines_until_the_next_one():
    builder = builder_of("dataset=sample_long_answer", "k=2")
    query, reply = builder.dataset.questions[0], Completion(" One.\nTwo.\n\nDocument: Three.")
    (prompt,), (row,) = scored(builder, lambda request: reply, [query])
    assert prompt.request.prompt.endswith(f"\n\nDocument: {query.context}\nSummary:")
    assert row.prediction == "One.\nTwo."
    default = replace(builder, format=builder_of().format)
    assert default.request([], query).prompt == f"Context: {query.context}\nAnswer:"


def test_a_chat_model_loses_its_echo_of_the_label():
    builder = builder_of("dataset=sample_long_answer", "k=2", chat=True)
    reply = Completion("<think>Hm.</think>Summary: One.")
    assert scored(builder, lambda request: reply)[1][0].prediction == "One."


@pytest.mark.parametrize(("chat", "prediction"), [(True, "One.\n\nTwo."), (False, "One.")])
def test_without_labels_a_blank_line_ends_only_a_base_models_reply(chat, prediction):
    builder = builder_of("dataset=sample_long_answer", "k=2", chat=chat)
    builder = replace(builder, format=replace(builder.format, template="{context}\n{answer}"))
    assert (
        scored(builder, lambda request: Completion("One.\n\nTwo."))[1][0].prediction == prediction
    )
