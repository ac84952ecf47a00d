import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl.tasks.replies.extraction import extract_prediction, is_complete, spent_on_reasoning
from icl.tasks.short_answer import score
from icl.text import holds_answer, word_spans
from icl.types import Example, Message, Request

CHAT = Request("", messages=(Message("user", "?"),), label="A:")


@pytest.mark.parametrize(
    ("prediction", "answers", "language", "em", "f1"),
    [
        ("The  Eiffel Tower!", ["eiffel tower"], "en", 1, 1),
        ("tall tower", ["x", "Eiffel Tower"], "en", 0, 0.5),
        ("", ["---"], "en", 0, 0),
        ("A+", ["A+"], "en", 1, 1),
        ("", ["*", "star"], "en", 0, 0),
        ("14\u00a0May", ["14 May"], "en", 1, 1),
        ("“Rome”", ["Rome"], "en", 0, 0),
        ("„der Rhein“", ["Rhein"], "de", 1, 1),
        ("北京市。", ["北京"], "zh", 0, 0.8),
        ("Unanswerable.", [], "en", 1, 1),
        ("Rome", [], "en", 0, 0),
    ],
)
def test_scores_follow_the_official_rules(prediction, answers, language, em, f1):
    example = Example("", "", tuple(answers))
    assert score(prediction, example, language, "unanswerable") == {"em": em, "f1": f1}


def general(prediction, gold, language="en"):
    return score(prediction, Example("", "", (gold,)), language, rules="general")


@pytest.mark.parametrize(
    ("one", "other"),
    [
        *[("-5", "5"), ("−5", "5"), ("-$5", "$5"), ("-.5", "0.5"), ("1e-5", "1e5"), ("-x", "x")],
        *[("3.5", "35"), (".5", "5"), ("1.000", "1000"), ("1.2.3", "12.3"), ("007", "7")],
        *[("1/2", "12"), ("1/2", "1.2"), ("3:16", "316"), ("3-2", "32"), ("1,2", "12")],
        *[("10²", "102"), ("1½", "11/2"), ("2^3", "23"), ("2+3", "23"), ("100", "1")],
        *[("C++", "C#"), ("C++", "C"), ("F#", "F"), ("A+", "A-"), ("AB-", "AB"), ("A*", "A")],
        *[("A", "the"), ("A", "a dog"), ("A", ""), ("?", "!"), ("<", ">"), ("$", "%")],
    ],
)
def test_answers_that_mean_different_things_share_nothing(one, other):
    assert general(one, other) == general(other, one) == {"em": 0, "f1": 0}


@pytest.mark.parametrize(
    ("one", "other"),
    [("$5", "€5"), ("5%", "$5"), ("<5", ">5"), ("vitamin A", "vitamin"), ("A, B", "B")],
)
def test_a_sign_or_a_letter_beside_an_answer_is_part_of_it(one, other):
    assert general(one, other)["em"] == general(other, one)["em"] == 0


@pytest.mark.parametrize(
    ("one", "other"),
    [
        *[("1900.0", "1900"), ("3.50", "3.5"), (".5", "0.5"), ("+5", "5"), ("−5", "-5")],
        *[("1,000", "1000"), ("1\u202f000", "1,000.00"), ("１２", "12"), ("١٢", "12")],
        *[("½", "1 / 2"), ("1990–1995", "1990 - 1995"), ("$5", "5"), ("5 €", "€5"), ("5%", "5 %")],
        *[("O'Brien", "O’Brien"), ("Caf\u00e9", "Cafe\u0301"), ("ﬁre", "Fire"), ("x²", "x^2")],
        *[("Straße", "STRASSE"), ("İzmir", "izmir"), ("co\u00adop", "coop"), ("C♯", "c#")],
        *[("A", "a"), ("A", "(A)"), ("The The", "the the"), ("Beatles, The", "the Beatles")],
        *[("1e-05", "0.00001"), ("1.9E+03", "1900")],
        *[("U.S.", "US"), ("COVID-19", "covid19"), ("a red fox", "Red fox"), ("- Rome", "Rome")],
    ],
)
@pytest.mark.parametrize("around", ["{}", "{}.", '"{}"', "“{}”.", "'{}'", "**{}**"])
def test_two_spellings_of_an_answer_are_equal_also_in_quotes_or_before_a_stop(one, other, around):
    right = {"em": 1, "f1": 1}
    assert general(around.format(one), other) == general(around.format(other), one) == right


def test_numbers_and_articles_are_those_of_the_language():
    assert general("die 1.250,50", "1250.5", "de")["em"] == general("2,5", "2.5", "fr")["em"] == 1
    assert general("1,250", "1250", "de")["em"] == general("der", "die", "de")["em"] == 0


@pytest.mark.parametrize("rules", ["general", "squad"])
@pytest.mark.parametrize(
    "gold",
    ["中华人民共和国的首都", "あいうえおかきくけこ", "កខគឃងចឆជឈញ", "ကခဂဃငစဆဇဈည", "ກຂຄງຈຊຍດຕຖ"],
)
def test_f1_splits_words_by_their_script_with_no_language_given(gold, rules):
    found = score(gold[:-1] + "猫。", Example("", "Q?", (gold,)), rules=rules)
    assert found == {"em": 0, "f1": pytest.approx(0.9)}


def test_a_passage_is_split_by_its_script_but_not_for_a_name_in_it():
    assert len(word_spans("北京是中国的首都", "en")) == 8
    assert holds_answer("北京是中国的首都", "北京", "en")
    assert len(word_spans("Beijing (北京) is the capital", "en")) == 5


@given(st.text(st.characters(max_codepoint=0x2FF), max_size=12).filter(str.isalnum))
def test_any_answer_equals_itself_in_another_unicode_form(gold):
    assert general(unicodedata.normalize("NFD", gold), gold) == {"em": 1, "f1": 1}


def test_a_base_models_answer_ends_at_its_first_line_break():
    assert extract_prediction(" Rome, Italy. \nQuestion:", Request("")) == "Rome, Italy."
    assert extract_prediction("\nRome", Request("")) == ""


@pytest.mark.parametrize(
    "text",
    [
        "\n\nRome\nsince",
        "Answer: Rome\n",
        "**Answer:**\nRome\n",
        "A: Rome\n",
        "<think>\nParis?\n</think>\n\nRome\n",
        "Paris?\n</think>Rome\n",
    ],
)
def test_a_chat_models_answer_is_found_behind_what_precedes_it(text):
    assert extract_prediction(text, CHAT) == "Rome"
    assert is_complete(text, CHAT)


@pytest.mark.parametrize("text", ["\n\n", "Answer:\n", "<think>\nParis?\n", "<think></think>\n\n"])
def test_a_chat_model_is_not_stopped_before_its_answer(text):
    assert not is_complete(text, CHAT)
    assert spent_on_reasoning(text, CHAT) == ("<think>" in text)
