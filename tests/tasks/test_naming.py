"""Written choices. The replies are model-written."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl.tasks.replies.naming import named_choice


def named(reply, choices, by_letter=False):
    choices = choices.split("|")
    place = named_choice(reply, choices, by_letter)
    return None if place is None else choices[place]


@pytest.mark.parametrize(
    ("choices", "replies"),
    [
        ("A|B|C", ["That is a hard question.", "A hard question.", "It is a", "Take a look"]),
        ("A|B|C", ["A or B", "B, C", "A/B", "Not B", "B is wrong", "C++", "A-", "See the U.S.A."]),
        ("G|H|I", ["I cannot tell.", "I'm unsure", "Well, I think so"]),
        (
            "1|2|3|4|5",
            ["4.5", "-1", "−1", ".5", "1/2", "3 1/2", "4-5", "12", "2^3", "4,5", "1,000"],
        ),
        ("C|Java", ["C++", "It is C#", "JavaScript", "Objective-C"]),
        ("满意|一般", ["不满意", "我不太满意", "没有满意", "并非满意"]),
        ("満足|普通", ["不満足", "満足ではない"]),
        ("positive|negative", ["It isn't positive", "not very positive", "non-negative"]),
        ("positive|negative", ["neither positive nor negative", "Positive, or negative."]),
        ("positive|negative", ["I don't think it is positive", "positive/negative"]),
        ("yes|no", ["I have no idea.", "No one knows", "Yes and no."]),
    ],
)
def test_a_reply_that_only_resembles_a_label_names_nothing(choices, replies):
    assert {reply: named(reply, choices) for reply in replies} == dict.fromkeys(replies)


@pytest.mark.parametrize(
    ("choices", "label", "replies"),
    [
        ("A|B|C", "A", ["a", "(a)", "A.", "It is A", "A is right", "A, since B is a lake"]),
        ("A|B|C", "B", ["Option B", "That is a B.", "A tough one, but B", "b) Tey", "B, not A"]),
        ("(A)|(B)", "(B)", ["B", "b.", "Option B", "It is (B).", "**B**", "[B]", "$B$"]),
        ("1|2|4|-1", "4", ["4.", "4.0", "I give it 4 stars", "a 4-star hotel", "４", "评分是4"]),
        ("1|2|4|-1", "-1", ["It is -1.", "−1"]),
        ("C|C++|C#", "C++", ["c++", "It is C++.", "C++, not C"]),
        ("满意|不满意", "不满意", ["不满意。", "他很不满意"]),
        ("满意|一般", "满意", ["非常满意", "不错，满意。"]),
        ("entailment|not_entailment", "not_entailment", ["not entailment", "Not-Entailment."]),
        ("entailment|not_entailment", "entailment", ["Entailment.", "It is entailment"]),
        ("card arrival|top up", "card arrival", ["card_arrival", "The intent is CARD-ARRIVAL."]),
        ("yes|no", "no", ["No, it does not.", "No because it rains", "I would say no"]),
        ("good|bad", "good", ["Not bad but good", "Bad at first, so the answer is good."]),
    ],
)
def test_a_label_is_named_in_any_spelling(choices, label, replies):
    assert {reply: named(reply, choices) for reply in replies} == dict.fromkeys(replies, label)


@pytest.mark.parametrize(
    ("reply", "option"),
    [
        *((reply, "Tey") for reply in ("Option B", "option b", "Choice (B)", "B) Tey", "B: Tey")),
        *((reply, "Tey") for reply in ("I think B", "B is correct.", "Option B is the longest")),
        ("The answer is B since the ferry runs there.", "Tey"),
        ("The answer is B. Ansa and Brue lie north.", "Tey"),
        ("The correct option is (B).", "Tey"),
        ("Tey, since Ansa is shorter", "Tey"),
        ("It needs vitamin C", "vitamin C"),
        *(
            (reply, None)
            for reply in ("B. Ansa", "A or B", "Option E", "B cells", "A river", "N/A")
        ),
        *((reply, None) for reply in ("It needs vitamin B", "The answer is a river", "Not B")),
    ],
)
def test_a_letter_names_an_option_where_it_is_meant_as_one(reply, option):
    assert named(reply, "Ansa|Tey|Brue|vitamin C", by_letter=True) == option


def test_a_repeated_or_blank_option_keeps_its_letter():
    options = ["Ansa", "Ansa", "", "Tey"]
    places = [named_choice(reply, options, True) for reply in ("A", "B", "C", "D", "", "B. Ansa")]
    assert places == [0, 0, None, 3, None, 0]


@given(st.lists(st.text(min_size=1, max_size=6), min_size=1, max_size=4), st.text(max_size=12))
def test_each_choice_names_itself_and_no_reply_names_a_place_beyond_them(choices, reply):
    assert [choices[named_choice(each, choices, True)] for each in choices] == choices
    assert named_choice(reply, choices, True) in (None, *range(len(choices)))


def test_not_applicable_names_no_label_that_is_a_letter():
    assert named_choice("N/A", "ABCD", by_letter=False) is None
