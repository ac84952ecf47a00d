import pytest

from icl.errors import UserError
from icl.prompting.formats import PromptFormat
from icl.types import Demonstration, Example, Message
from tests.options import perturbation_of, settings_of
from tests.prompting.strategies import dataset_of
from tests.tasks.asking import builder_of

USUAL_SYSTEM = "Reply with the answer alone, in as few words as possible."
DEMO = Demonstration("d", "Who?", "Ann", "Ann ran.", ("Ann",))
QUERY = Example("q", "Where?", ("Rome",), "In Rome.")
CLOSED = Demonstration("d", "Who?", "Ann", None, ("Ann",)), Example("q", "Where?", ("Rome",))


def request(*overrides, demo=DEMO, query=QUERY, chat=False):
    return settings_of(*overrides).prompt.request([demo], query, chat, target="Rome")


def test_the_default_format_is_the_papers():
    assert request().prompt == (
        "Context: Ann ran.\nQuestion: Who?\nAnswer: Ann\n\n"
        "Context: In Rome.\nQuestion: Where?\nAnswer:"
    )
    assert request(demo=CLOSED[0], query=CLOSED[1]).prompt == (
        "Question: Who?\nAnswer: Ann\n\nQuestion: Where?\nAnswer:"
    )
    assert (request().stop, request().target) == (("\n",), " Rome")


def test_the_stop_rule_and_the_target_follow_the_format():
    assert request("prompt=one_line").stop == ("\n", " |")
    assert request(
        "prompt=one_line", "prompt.separator=' '", demo=CLOSED[0], query=CLOSED[1]
    ).stop == ("\n", " Q:")
    bracketed = request(r"prompt.template='{context}\n{question}\n[{answer}]'")
    assert bracketed.prompt == "Ann ran.\nWho?\n[Ann]\n\nIn Rome.\nWhere?\n["
    assert (bracketed.stop, bracketed.target) == (("\n", "]"), "Rome")


def test_braces_and_interpolations_in_the_data_stay_text():
    query = Example("q", "{answer} ${oc.env:HOME} {0}", ("x",), "{question}")
    assert request(query=query).prompt.endswith(
        "Context: {question}\nQuestion: {answer} ${oc.env:HOME} {0}\nAnswer:"
    )


def test_chat_shows_demonstrations_in_one_message_or_as_turns():
    assert request("prompt.system=null", chat=True).messages == (Message("user", request().prompt),)
    assert request(
        "prompt=short", "prompt.turns=true", "prompt.system=Brief.", chat=True
    ).messages == (
        Message("system", "Brief."),
        Message("user", "C: Ann ran.\nQ: Who?\nA:"),
        Message("assistant", "Ann"),
        Message("user", "C: In Rome.\nQ: Where?\nA:"),
    )


@pytest.mark.parametrize(
    ("name", "shown"), [("answers_only", "Ann"), ("questions_only", "Ann ran.\nWho?")]
)
def test_removing_the_format_leaves_no_labels(name, shown):
    (demo,) = perturbation_of(name).apply([DEMO], dataset_of(("Ann", "Ann ran.")), 0)
    assert request(demo=demo).prompt.startswith(f"{shown}\n\nContext: In Rome.")


@pytest.mark.parametrize(
    "template", ["{question}", "{answer} {question}", "{quesion} {answer}", "{question} {answer}"]
)
def test_a_template_that_would_lose_a_field_is_refused(template):
    with pytest.raises(UserError, match=r"prompt\.template"):
        request(f"prompt.template='{template}'")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["prompt=summary"], "no {question}"),
        (["prompt.template='{question} {choices} {answer}'"], "needs task=choice"),
        (["dataset=sample_long_answer", "prompt=one_line"], "prompt=summary"),
    ],
)
def test_a_template_that_does_not_fit_the_data_is_refused(overrides, message):
    with pytest.raises(UserError, match=message):
        builder_of(*overrides).request([], QUERY)


def test_backslashes_in_yaml_reach_the_model_as_written():
    written = r"Is $a \neq b$ in C:\new?"
    texts = dict.fromkeys(["instruction", "system", "separator"], written)
    chosen = PromptFormat(name="mine", template=written + " {question} {answer}", **texts)
    system, user = chosen.request([], CLOSED[1], chat=True).messages
    assert (system.content, user.content) == (written, written * 3 + " Where?")


@pytest.mark.parametrize(
    "override",
    ["prompt.system=Be brief.", "task.system=Be brief.", f"prompt.system='{USUAL_SYSTEM}'"],
)
def test_a_system_text_that_the_user_chose_leads_a_base_models_prompt(override):
    chosen = settings_of(override, "prompt=instruction").prompt
    system = override.partition("=")[2].strip("'")
    plain = request("prompt=instruction").prompt
    assert chosen.request([DEMO], QUERY, chat=False).prompt == f"{system}\n\n{plain}"
    assert chosen.channel_requests([], QUERY, ["Rome"])[0].prompt.startswith(f"{system}\n\n")
    assert chosen.settings(chat=False)["system"] == system
    assert chosen.request([DEMO], QUERY, chat=True).messages == (
        ("system", system),
        ("user", plain),
    )


@pytest.mark.parametrize("override", ["task=reasoning", "prompt.system=null", "prompt.system=''"])
def test_the_tasks_own_system_text_makes_no_other_prompt_or_cell_for_a_base_model(override):
    assert request(override).prompt.startswith("Context: Ann ran.")
    assert "system" not in settings_of(override).prompt.settings(chat=False)
