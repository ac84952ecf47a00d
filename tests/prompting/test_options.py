"""Options that fill a blank, and options that a rationale picks by their letter."""

import json
from dataclasses import replace

import pytest

from icl.prompting.window import Window
from icl.types import Completion, Dataset, Example
from tests.options import perturbation_of
from tests.tasks.asking import builder_of, scored

PLACES = ("Velm", "Orrin", "Kaldor", "Nessa")
FITS = "The crate did not fit in the van at {} because the _ was too {}."
SNAPS = "At {} the rope snapped under the anvil, as the ____'s {} was too much."
CHINESE = "在{}箱子放不进货车，因为_太{}了。"


def sentences(text, options, triggers=("small", "large")):
    """The first of each pair of twins is in the pool, and the second is asked."""
    pool, questions = (
        [
            Example(f"{p}-{i}", text.format(p, triggers[i]), (options[1 - i],), None, options)
            for p in PLACES
        ]
        for i in (0, 1)
    )
    return Dataset("given", pool, questions, "", open_book=False)


CRATES = sentences(FITS, ("crate", "van"))


def first_prompt(dataset, *overrides, k=1, chat=False, task="choice"):
    builder = replace(builder_of(f"task={task}", *overrides, dataset=dataset, chat=chat), k=k)
    return builder.build(dataset.questions[:1], 0)[0]


def asked(prompt):
    return [(request.prompt, request.target) for request in prompt.requests]


@pytest.mark.parametrize(
    ("dataset", "before", "after"),
    [
        (CRATES, "The crate did not fit in the van at Velm because the ", " was too large."),
        (
            sentences(SNAPS, ("anvil", "rope"), ("wear", "sheer weight")),
            "At Velm the rope snapped under the anvil, as the ",
            "'s sheer weight was too much.",
        ),
        (sentences(CHINESE, ("箱子", "货车"), "小大"), "在Velm箱子放不进货车，因为", "太大了。"),
    ],
)
def test_each_option_fills_the_blank_the_rest_is_scored_and_no_twin_is_shown(
    dataset, before, after
):
    options = dataset.questions[0].choices
    assert asked(first_prompt(dataset, "prompt=no_labels", k=0)) == [
        (before + option, after) for option in options
    ]
    builder = builder_of("task=choice", "k=4", dataset=dataset)
    prompts, rows = scored(builder, lambda r: Completion("", logprob=r.prompt.endswith(options[0])))
    for place, prompt, row in zip(PLACES, prompts, rows, strict=True):
        assert set(row.demonstrations) == {f"{other}-0" for other in PLACES if other != place}
        assert "_" not in prompt.request.prompt and row.further["accuracy"] == 1


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("gold", "Question: " + FITS.replace("_", "van")),
        ("flip_label", "Question: " + FITS.replace("_", "crate")),
        ("questions_only", FITS),
        ("answers_only", "van"),
    ],
)
def test_a_demonstration_is_its_sentence_with_its_answer_in_the_blank(name, shown):
    prompt = first_prompt(CRATES, f"perturbation={name}")
    place = prompt.head.shown[0].id.partition("-")[0]
    assert prompt.request.prompt.startswith(
        shown.format(place, "small") + "\n\nQuestion: The crate"
    )


def test_an_option_that_ends_the_sentence_is_scored_itself():
    dataset = sentences("At {} what was too {} was the _.", ("crate", "van"))
    before = "Question: At Velm what was too large was the"
    assert asked(first_prompt(dataset, k=0)) == [(before, " crate."), (before, " van.")]


def test_filled_sentences_fill_the_window():
    def measure(requests):
        return [len(request.prompt + request.target) for request in requests]

    for size, count in [(200, 1), (260, 2), (340, 3)]:
        builder = builder_of("task=choice", dataset=CRATES, window=Window(size, measure))
        (prompt,) = builder.build(CRATES.questions[:1], 0)
        assert len(prompt.head.shown) == count and max(measure(prompt.requests)) <= size


@pytest.mark.parametrize(
    ("override", "chat", "ending"),
    [
        ("task.method=direct", True, "\nAnswer:"),
        ("task.method=calibrated", False, "\nAnswer:"),
        ("task.method=generate", False, "\nOptions: crate; van\nAnswer:"),
        ("prompt.template='{question} [{choices}] {answer}'", False, " [crate; van]"),
    ],
)
def test_where_no_sentence_can_be_continued_the_blank_is_asked_about(override, chat, ending):
    prompt = first_prompt(CRATES, override, chat=chat)
    assert prompt.request.prompt.endswith(CRATES.questions[0].question + ending)


@pytest.mark.parametrize("other", ["Which is larger?", "Is x_1 in snake_case?", "_ and _ fit."])
def test_an_occasional_blank_leaves_the_data_questions(other):
    dataset = replace(CRATES, pool=[replace(each, question=other) for each in CRATES.pool])
    before = f"Question: {CRATES.questions[0].question}\nAnswer:"
    assert asked(first_prompt(dataset, k=0)) == [(before, " crate"), (before, " van")]


def load(tmp_path, rows, task):
    path = tmp_path / "data.jsonl"
    path.write_text("\n".join(map(json.dumps, rows)))
    return builder_of("dataset=file", f"dataset.eval={path}", f"task={task}").dataset


def test_a_file_in_winograndes_layout_is_asked_by_filling(tmp_path):
    rows = [
        {
            "sentence": FITS.format(place, size),
            "option1": "crate",
            "option2": "van",
            "answer": right,
        }
        for place in PLACES
        for size, right in [("small", "2"), ("large", "1")]
    ]
    requests = first_prompt(load(tmp_path, rows, "choice")).requests
    assert [request.prompt.split()[-1] for request in requests] == ["crate", "van"]
    assert requests[0].target == requests[1].target and requests[0].target.startswith(" was too")


SUMS = [
    Example(f"e{i}", f"What is {i} * 5?", ("AB"[i % 2],), None, options, f"{i} * 5 = {5 * i}")
    for i in range(6)
    for options in [(str(5 * i), "7")[:: -1 if i % 2 else 1]]
]
LETTERED = Dataset("given", SUMS[1:], SUMS[:1], "", open_book=False)
ONLY_E1 = ("selection=fixed", "selection.ids=[e1]")
QUERY = "Question: What is 0 * 5?\nOptions: (A) 0; (B) 7\nAnswer:"


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("gold", "Question: {}\nOptions: (A) 7; (B) 5\nAnswer: 1 * 5 = 5\nThe answer is B."),
        (
            "random_answer",
            "Question: {}\nOptions: (A) 7; (B) 5\nAnswer: 1 * 5 = 5\nThe answer is A.",
        ),
        ("no_rationale", "Question: {}\nOptions: (A) 7; (B) 5\nAnswer: The answer is B."),
        ("questions_only", "{}\n(A) 7; (B) 5"),
        ("answers_only", "1 * 5 = 5\nThe answer is B."),
    ],
)
def test_options_are_shown_with_letters_then_the_rationale_and_the_letter(name, shown):
    prompt = first_prompt(LETTERED, *ONLY_E1, f"perturbation={name}", task="reasoning")
    assert prompt.request.prompt == f"{shown.format('What is 1 * 5?')}\n\n{QUERY}"


def test_lettered_options_reach_a_chat_and_a_users_template():
    turns = first_prompt(LETTERED, *ONLY_E1, "prompt.turns=true", chat=True, task="reasoning")
    assert [message.content for message in turns.request.messages[2:]] == [
        "1 * 5 = 5\nThe answer is B.",
        QUERY,
    ]
    own = first_prompt(
        LETTERED, "prompt.template='{question} {choices}: {answer}'", k=0, task="reasoning"
    )
    assert own.request.prompt == "What is 0 * 5? (A) 0; (B) 7:"


def test_an_open_question_among_lettered_ones_gets_no_line_of_options():
    mixed = replace(LETTERED, questions=[Example("q", "What is 9 * 5?", ("45",))])
    shown, query = first_prompt(mixed, *ONLY_E1, task="reasoning").request.prompt.split("\n\n")
    assert "Options: (A) 7" in shown and query == "Question: What is 9 * 5?\nAnswer:"


def test_a_letter_has_no_kind():
    builder = builder_of("task=reasoning", dataset=LETTERED)
    assert (
        "short answers"
        in replace(builder, perturbation=perturbation_of("same_type")).why_not_applicable()
    )


@pytest.mark.parametrize(
    "columns",
    [
        {"options": ["A)9", "B)10", "C)11"], "correct": "B"},
        {"choices": ["9", "10", "11"], "answer": "B"},
        {"A": "9", "B": "10", "C": "11", "answer": "B"},
    ],
)
def test_a_file_in_aquas_layout_is_asked_and_scored_by_letter(tmp_path, columns):
    rationale = "Load = 2 * 5 = 10\nAnswer is B."
    rows = [{"question": f"Load at {each}?", "rationale": rationale, **columns} for each in PLACES]
    builder = builder_of("task=reasoning", "k=1", dataset=load(tmp_path, rows, "reasoning"))
    prompts, lines = scored(builder, lambda request: Completion(" 2 * 5 = 10\nThe answer is (B)."))
    options = "?\nOptions: (A) 9; (B) 10; (C) 11\nAnswer:"
    shown, query = prompts[0].request.prompt.split("\n\n")
    assert shown.endswith(f"{options} Load = 2 * 5 = 10\nThe answer is B.")
    assert query.endswith(options) and lines[0].further["accuracy"] == 1
