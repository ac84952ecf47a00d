"""Replies to reasoning questions, each with whether it is right. All are model-written."""

import pytest

from icl.tasks.reasoning import ACCURACY, Reasoning
from icl.tasks.replies.final_answer import Marks, final_answer
from icl.tasks.replies.same_answer import is_same_answer
from icl.tasks.task import ANY_CHAT, Question
from icl.types import Completion, Dataset, Example, Request

TASK = Reasoning(name="reasoning")


def answer_to(reply, gold, language="en", options=()):
    example = Example("1", "Q?", (gold,), choices=options)
    return TASK.answer_given(reply, example, Dataset("given", [], [example], "", False, language))


def is_right(reply, gold, language="en"):
    return ACCURACY.compute(answer_to(reply, gold, language)) == 1


@pytest.mark.parametrize(
    "answer",
    [
        *(r"2\sqrt{3}", r"2^{10}", "2 1/2", r"2\frac{1}{2}", r"2\pi", "2x", "2 + 3i", "(2, 5)"),
        *(r"\sqrt{2}", r"\frac{1}{2}", "2, 7", "7 or 2", "2 and 7", "2√3", "2π", "2²", "2½", "-2"),
        *("2 million", "2:30", "2.5", "2/3", "x = 7 or x = 2", "x > 2", r"x \le 2", "2xy", "2-4"),
        *("2R", "2 (x+1)", "2 x 10^3", "2 to 5", "2 squared", "2 times the square root of 3"),
    ],
)
@pytest.mark.parametrize("mark", [r"So \boxed{@}", "The answer is @.", "The answer is $@$."])
def test_a_number_within_an_answer_is_not_the_answer(mark, answer):
    assert not is_right(mark.replace("@", answer), "2")


@pytest.mark.parametrize(
    "reply",
    [
        *(r"So we get $3\sqrt{2}$.", "That leaves 1/2.", "It comes to 3^2", "The point is (5, 2)."),
        *(r"$\boxed{7}$ or $\boxed{2}$", "The answer is 2 and a half.", r"\boxed{2!+1}"),
    ],
)
def test_nor_is_the_last_number_of_a_formula_or_a_list(reply):
    assert not is_right(reply, "2")


@pytest.mark.parametrize(
    "reply",
    [
        "The answer is 18, since x = 9.",
        "The answer is 18 because 2x = 36 and y = 4.",
        "The answer is 18 when x = 9",
        "The answer is 18 (9 + 9).",
        "The answer is 18 (twice x = 9).",
        "The answer is 18 apples (as x = 9).",
        "The answer is 18; x = 9.",
        "The answer is 18 - that is twice 9.",
        "The answer is 18: twice 9.",
        "The answer is 18 and not 9.",
        "The answer is 18, and 2 are left.",
        "The answer is 18. I hope that 1 line is enough.",
        "The answer is **18** apples for 2 boys!",
        "The answer is $18 a day for 3 days.",
        "The answer is $18/day.",
        "The answer is 18km in 2 hours.",
        "The answer is 18 cm².",
        "The answer is 18°C.",
        "The answer is 18 ✅",
        "The answer is that she has 18 left.",
        "The answer is 9 eggs + 9 eggs = 18 eggs.",
        "The answer is half of 36 = 18.",
        "The answer is x = 18, where y = 2.",
        r"The answer is \(x = 18\), so y = 2.",
        r"The answer is $\frac{36}{2}$, as $x = 9$.",
        "The answer is 3. No, the answer is 18. The answer is correct. It took 2 steps.",
        "The answer is not 5.\nShe has 18.",
        "The final answer is:\n\\[\n18\n\\]\nfor x = 9.",
        "Final Answer: The final answer is $18$. I hope it is correct.",
        "## Final Answer\n\n18\n\nIt took 3 steps.",
        "Answer: 18\n\nThis took 3 steps.",
        "**Answer**: 18 apples\nThat is 2 more.",
        "2 + 2 = 4.\nAnswer: She has 18 apples for 2 boys.",
        "Answer: She starts with 3 apples.\nShe buys 15 and has 18.",
        "Answer: 3 + 6 = 9\nTwice that is 18.",
        "Let us find the answer:\nShe has 3 apples at first.\nThen 18.",
        "<answer>She has 18 apples.</answer> 2",
        r"\boxed{18 \text{ apples}}",
        r"\boxed{\$18.00}",
        r"\boxed{x = 18}",
        r"\boxed{\textbf{(B)}\ 18}",
        r"$\boxed 18$ of 20",
        r"\boxed{\sqrt{324}}",
        "The area is 18 cm².",
        "- 18",
        "The answer is 18 or 36/2.",
        "\\begin{align*}\nx &= 2 \\times 9 \\\\\n&= 18 \\\\\n\\end{align*}",
        "So \\( 2 \\times 9 = 18 \\), in m/s.",
        "Bag #2 is the last. #### 18\nSo 3.",
        "The answer is 18.\n\nA check of the answer: 9 twice",
        "答案是18，因为x=9。",
        "Die Antwort lautet 18, weil x = 9 ist.",
        "তাহলে ১৮টি।",
    ],
)
def test_an_answer_may_end_before_its_line_does(reply):
    assert is_right(reply, "18")
    assert not any(is_right(reply, other) for other in ("9", "2", "3"))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        *((r"\frac12", "1/2"), (r"\dfrac{1}{2}", "0.5"), ("2 1/2", "2.5"), ("½", r"\frac 12")),
        *((r"\text{Evelyn}", "Evelyn"), (r"\textbf{yes}", "Yes"), (r"\text{(C)}", "C")),
        *((r"\sqrt{12}", "2√3"), ("x + 1", "1+x"), ("2*pi", r"2\pi"), ("sqrt(2)/2", r"1/\sqrt2")),
        *((r"40^\circ", "40 degrees"), (r"50\%", "0.5"), ("12.5%", "12.5"), ("1/3", "0.333333")),
        *(("18 apples", "18"), ("$1,250.50", "1250.5"), ("1.250,5", "1 250.5"), ("5 m", "5m")),
        *((r"10,\!000", "10000"), ("2 million", "2,000,000"), ("1,00,000", "1e5"), ("2,5", "2,5")),
        *(("St. Louis", "st. louis"), ("12/25/2020", "12/25/2020"), ("3:30 pm", "3:30 PM")),
        *((r"\left( 2, \pi \right)", "(2,π)"), ("3, -1", "-1, 3"), ("] ) >", "] ) >")),
    ],
)
@pytest.mark.parametrize("mark", [r"So \[ \boxed{@} \]", "The answer is @, since y = 9."])
def test_the_gold_is_read_as_the_reply_is(mark, one, other):
    assert is_right(mark.replace("@", one), other)
    assert is_right(mark.replace("@", other), one)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        *(("listen", "silent"), (r"\text{Amy}", r"\text{May}"), ("ant bee cow", "bee ant cow")),
        *(("01/02/2020", "02/04/2020"), ("2020-01-02", "2020-02-01"), ("3:30", "1:10")),
        *(("5 May", "5 June"), ("10 am", "10 pm"), ("1 2 3", "3 2 1"), ("10-12", "5-7")),
        *(("0.0000001", "0.0000002"), (r"\frac{1}{2^{99}}", r"\frac{1}{2^{98}}"), ("C++", "C")),
        *(("x + 2t", "x + 2"), ("(1, 2)", "(2, 1)"), ("1/3", "0.33"), ("50%", "0.5%")),
    ],
)
def test_answers_that_are_equal_only_as_careless_formulas_differ(one, other):
    assert not is_right(rf"\boxed{{{one}}}", other)
    assert not is_right(f"The answer is {other}.", one)


@pytest.mark.parametrize(
    ("reply", "gold", "expected"),
    [
        ("It leaves last.\nAnswer: D", "(D)", True),
        ("It leaves last.\n**Answer: D**", "D", True),
        ("It leaves last.\n### Answer:\n(D) the ferry", "(D)", True),
        ("Answer: D\n\nA is too early.", "(D)", True),
        ("The correct option is D, as A leaves first.", "(D)", True),
        ("The answer is (D) since (A) leaves first.", "(D)", True),
        ("So it must be (D).", "(D)", True),
        ("The answer is D or B.", "(D)", False),
        ("The answer is a ferry.", "(A)", False),
        ("The answer is not D.", "(D)", False),
        ("The answer is Ansa, because Tey is shorter.", "Ansa", True),
        ("The answer is **Ansa** by far.", "Ansa", True),
        ("The answer is yes. She tells the truth.", "Yes", True),
        ("Answer: No, he lies.", "no", True),
        ("Answer: the long river of the north", "The long river of the north", True),
        ("Answer: New York City\nI hope that helps.", "New York City", True),
        ("Answer: (D) the ferry that leaves last of all\nThat is it.", "(D)", True),
        ("The answer is the Ansa.", "Ansa", True),
        ("The answer is Ansa or Tey.", "Ansa", False),
        ("The answer is Ansa, Tey.", "Ansa", False),
        (r"The answer is $\boxed{2}$ and $\boxed{3}$.", "3, 2", True),
        (r"So the line is $y = 2x + 1$.", "y = 1 + 2x", True),
        (r"The answer is $\frac{\sqrt{3}}{2} \approx 0.87$.", r"\frac{\sqrt3}2", True),
    ],
)
def test_a_letter_a_name_or_a_formula_is_found_in_its_sentence(reply, gold, expected):
    assert is_right(reply, gold) == expected


@pytest.mark.parametrize(
    ("language", "written", "right", "wrong"),
    [
        ("de", "4.500", "4500", "4.5"),
        ("de", "2,5", "2.5", "5"),
        ("de", "1,250", "1.25", "1250"),
        ("de", "2.5", "2,5", "25"),
        ("de", r"$\boxed{2{,}5}$", "5/2", "25"),
        ("de", r"$\boxed{0,5\pi}$", r"\frac{\pi}{2}", "5"),
        ("es", "1.250,75 €", "1250.75", "75"),
        ("fr", "70\u202f000 euros", "70.000", "0"),
        ("ru", "-1 250,5", "-1250.5", "1250.5"),
        ("ja", "７万円", "70000", "7"),
        ("en", "4.500", "4.5", "4500"),
        ("en", "2,5", "2,5", "5"),
    ],
)
def test_numbers_are_read_as_the_language_writes_them(language, written, right, wrong):
    assert is_right(f"Also {written}.", right, language)
    assert not is_right(f"Also {written}.", wrong, language)


def test_a_chat_models_echo_of_the_prompts_label_may_mark_its_answer():
    request = Request("", (), ANY_CHAT.messages, label="Result:")
    assert TASK.read("Result: 12\n\nIt took 3 steps.", request, Example("", "", ("1",))) == "12"


OPTIONS = ("2", "1,000", r"2\sqrt{3}", "Rs. 50", "None of these")


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        *(("The answer is B.", "B"), ("2 * 500\nAnswer is B", "B"), (r"\boxed{\text{(b)}}", "B")),
        *(("The answer is B) 1,000.", "B"), ("The answer is 1000 kg, since x = 2.", "B")),
        *((r"\boxed{\sqrt{12}}", "C"), ("The answer is Rs. 50.", "D"), ("So option E fits.", "E")),
        *(("The answer is none of these.", "E"), ("So 500 * 2 = 1000.", "B")),
        *(("The answer is 7.", ""), (r"The answer is 2\pi.", ""), ("The answer is A or B.", "")),
        *(("A barge is heavy.", ""), ("The answer is F.", "")),
    ],
)
def test_with_options_a_reply_may_give_the_letter_or_the_text(reply, letter):
    answer = answer_to(reply, "B", options=OPTIONS)
    assert (answer.prediction, ACCURACY.compute(answer)) == (letter, letter == "B")


def test_a_letter_within_an_options_text_is_not_its_letter():
    options = ("vitamin C", "iron", "salt")
    assert answer_to("The answer is vitamin C, I think.", "A", options=options).prediction == "A"
    assert answer_to("The answer is B.", "A", options=("B", "A")).prediction == "B"


def test_a_reply_to_options_is_read_again_from_its_line_alone():
    answer = answer_to("The answer is 1000.", "B", options=OPTIONS)
    question = Question(Example("1", "Q?", ("B",)), answer.dataset, [ANY_CHAT])
    again = TASK.answer_again(question, Completion("The answer is 1000."), answer.details)
    assert again.prediction == "B"


@pytest.mark.parametrize(("gold", "other"), [("B12", "B6"), ("c40", "c4"), ("R2D2", "D2R2")])
def test_a_code_of_letters_and_digits_is_compared_as_text(gold, other):
    said = [final_answer(f"So.\nThe answer is {each}.", gold, Marks()) for each in (gold, other)]
    assert [is_same_answer(each, gold) for each in said] == [True, False]


WAYS_TO_ANSWER = ["The answer is @, since y = 9.", r"\boxed{@}", "2 + 2 = 4\nSo it is @.", "#### @"]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        *(("5 cm", "5 kg"), ("3 Idiots", "3 Musketeers"), ("12 Angry Men", "12 Angry Birds")),
        *(("$5", "€5"), ("5 cm", "5 cm²"), ("5 km/h", "5 m/s"), ("18°C", "18°F"), ("5%", "5 kg")),
        *((r"5\text{ cm}", r"5\text{ mm}"), ("5 hours", "5 minutes"), ("5 Äpfel", "5 Birnen")),
    ],
)
@pytest.mark.parametrize("mark", WAYS_TO_ANSWER)
def test_units_count_where_both_answers_have_one(mark, one, other):
    assert not is_right(mark.replace("@", one), other)
    assert not is_right(mark.replace("@", other), one)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        *(("5 cm", "5"), ("5cm", "5 centimetres"), ("$18", "18 dollars"), ("$18", "18 per day")),
        *(("60 mph", "60 miles per hour"), ("9 cm²", "9 square centimeters"), ("2 hrs", "2 h")),
        *(("3 apples", "3 red apples"), ("3 boxes", "3 in total"), ("1 penny", "1 pennies")),
        *(("40°", "40 degrees"), ("5 in", "5 inches"), ("3rd", "3 places"), ("1/2 kg", "0.5 kg")),
    ],
)
@pytest.mark.parametrize("mark", WAYS_TO_ANSWER)
def test_a_unit_may_be_left_out_or_spelled_otherwise(mark, one, other):
    assert is_right(mark.replace("@", one), other)
    assert is_right(mark.replace("@", other), one)


def test_the_signs_around_a_formula_are_no_dollars():
    assert is_right("The answer is $5$ cm.", "5 cm")
    assert is_right("The answer is $5$.", "5 cm")
    assert not is_right("The answer is $5$ kg.", "5 cm")


@pytest.mark.parametrize(
    ("reply", "wrong", "right"),
    [
        (r"\boxed{101_3}", "101_2", "101_{3}"),
        ("The answer is 5 m.", "5 cm", "5 meters"),
        ("The answer is negative 3.", "3", "-3"),
        ("To find what the answer is, add 9 and 9. We get 18.", "9", "18"),
    ],
)
def test_the_words_and_signs_around_a_number_count(reply, wrong, right):
    assert (is_right(reply, wrong), is_right(reply, right)) == (False, True)


@pytest.mark.parametrize("reply", ["The answer is not 18.", "The answer is less than 18."])
def test_a_number_that_is_denied_is_no_answer(reply):
    assert not is_right(reply, "18")
