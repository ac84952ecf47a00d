import json
from dataclasses import dataclass, replace

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl import Completion, Example, Request
from icl.errors import UserError
from icl.tasks.replies.json_field import field_of, json_in
from icl.tasks.short_answer import ShortAnswer
from icl.tasks.task import Question
from tests.options import perturbation_of
from tests.prompting.files.tickets import MESSAGES, jobs, prompts, setup, tickets
from tests.replying import ASKED, replies
from tests.scripted import run
from tests.tasks.asking import builder_of


@pytest.mark.parametrize(
    ("reply", "path", "expected"),
    [
        ('{"queue": " billing"}', "queue", "billing"),
        ('\n{\n "why": "a\nb",\n "queue": "x"\n}\n', "queue", "x"),
        ('```json\n{"queue": "x"}\n```', "queue", "x"),
        ('Sure:\n```JSON\n{"queue": "```"}\n```\nAnything else?', "queue", "```"),
        ('```\n{"queue": "x"}', "queue", "x"),
        ('<think>{"queue": "no"}</think>\n{"queue": "x"}', "queue", "x"),
        ('{"a": {"b": [0, {"c": 1.50}]}}', "a.b.1.c", "1.50"),
        ('{"a.b": "flat", "a": {"b": "deep"}}', "a.b", "flat"),
        ('{"ok": true}', "ok", "true"),
        ('{"a": {"n": 1.50, "s": "2"}}', "a", '{"n": 1.50, "s": "2"}'),
        ('{"tags": ["a", "b"]}', "tags", "a, b"),
        ('{"queue": null}', "queue", ""),
        ('{"team": "x"}', "queue", None),
        ('Here it is: {"queue": "x"}', "queue", None),
        ('{"queue": "x"} I hope that helps', "queue", None),
        ("{'queue': 'x'}", "queue", None),
        ('{"queue": "x', "queue", None),
        ("billing", "queue", None),
        pytest.param("[" * 200_000, "queue", None, id="deep"),
    ],
)
def test_a_field_is_read_from_bare_or_fenced_json(reply, path, expected):
    assert field_of(json_in(reply, is_chat=True), path) == expected


def test_a_base_model_may_run_on():
    assert field_of(json_in(' {"q": "x"}\n\nSubject: more', is_chat=False), "q") == "x"


@given(st.text(), st.sampled_from(["{}", "```json\n{}\n```"]), st.sampled_from([None, 2]))
def test_any_text_comes_back(text, wrapper, indent):
    reply = wrapper.replace("{}", json.dumps({"a": {"b": text}}, indent=indent))
    assert field_of(json_in(reply, is_chat=True), "a.b") == text.strip()


def router(prompt):
    queue = prompt.rpartition("We need ")[2].partition(".")[0]
    reply = json.dumps({"why": "so " * 60, "queue": queue.title()}, indent=1)
    return queue if queue == "sales" else f"```json\n{reply}\n```"


@pytest.mark.parametrize(("task", "measure"), [("choice", "accuracy"), ("short_answer", "em")])
def test_replies_that_are_not_json_are_wrong_and_counted(tmp_path, monkeypatch, task, measure):
    replies(monkeypatch, router)
    grid = [*setup(tmp_path, MESSAGES, tickets(30)), "model=replying", "task.field=queue"]
    row = run(tmp_path, *grid, f"task={task}", table="summary").iloc[0]
    assert (row[measure], row.not_json_share) == pytest.approx((200 / 3, 100 / 3))
    assert len(ASKED) == 30  # the budget fits a reply, so none is asked twice
    assert "are not JSON with the field queue" in (tmp_path / "study/report.html").read_text()
    if task == "choice":
        assert row.macro_f1 == pytest.approx(200 / 3)
        assert {"billing", "outage"} <= set(pd.read_csv(tmp_path / "study/tables/labels.csv").label)


@pytest.mark.parametrize("field", ["queue", "a.b.c"])
def test_drawn_examples_reply_in_json_too(tmp_path, field):
    grid = [*setup(tmp_path, MESSAGES, tickets(40)), "model=replying", "k=1"]
    (job,) = jobs(tmp_path, *grid, f"task.field={field}")
    _, asked, answered, _ = prompts(job)[0].request.messages
    assert asked.content.endswith(f"We need {field_of(json_in(answered.content, True), field)}.")


def test_a_reply_like_a_worked_example_is_right():
    builder = builder_of("dataset=sample_reasoning", "task.field=result")
    example, task = builder.dataset.pool[0], builder.task
    (shown,) = builder.page([builder.demonstration(example)]).shown
    reply = Completion(json.dumps({"result": shown.answer}))
    answer = task.answer(Question(example, builder.dataset, [Request("?")]), [reply])
    assert answer.prediction == example.answers[0]
    assert replace(builder, perturbation=perturbation_of("no_rationale"), k=1).why_not_applicable()


def test_a_built_in_prompt_gains_no_options(tmp_path):
    data = [*setup(tmp_path)[2:], "dataset.question_column=body", "model=replying", "k=0"]
    (job,) = jobs(tmp_path, *data, "task=choice", "task.field=queue")
    assert "Options" not in job.builder.request([], job.questions[0]).prompt
    with pytest.raises(UserError, match="Keep one"):
        jobs(tmp_path, *data, "task.field=queue", "task.pattern=x")


def test_a_users_task_may_have_its_own_setting_of_that_name():
    @dataclass(frozen=True, kw_only=True)
    class Mine(ShortAnswer):
        field: str = "physics"

    asked = Question(Example("1", "?", ("a",)), None, [Request("?")])
    assert Mine(name="mine").answer(asked, [Completion("a")]).prediction == "a"
