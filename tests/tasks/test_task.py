"""What all tasks share: their settings, their notices, and their way through a sweep."""

from dataclasses import replace

import pytest

from icl.errors import UserError
from icl.tasks.short_answer import ShortAnswer, kind_of_mistake, sign_of_another_task
from icl.types import Completion, Dataset, Example
from tests.options import settings_of
from tests.scripted import predictions, run
from tests.standins import Vllm
from tests.tasks.asking import builder_of, scored, scorer_of


def with_answers(*answers):
    examples = [Example(str(i), "Q?", (answer,)) for i, answer in enumerate(answers)]
    return Dataset("given", examples, examples, "", open_book=False)


def short_answer(chat=False, **settings):
    return replace(builder_of(chat=chat), task=ShortAnswer(name="short_answer", **settings))


@pytest.mark.parametrize(
    ("answers", "task"),
    [
        ([f"It is 1 + {n} = {n + 1}.\n#### {n + 1}" for n in range(20)], "reasoning"),
        ([f"First {n}.\nSecond." for n in range(20)], "long_answer"),
        ([f"{n} " + "word " * 40 for n in range(20)], "long_answer"),
        (["A", "B", "C", "D"] * 5, "choice"),
    ],
)
def test_data_for_another_task_gets_its_name(answers, task, caplog):
    builder_of(dataset=with_answers(*answers)).check()
    assert f"task={task}" in caplog.text


def test_short_answers_get_no_notice():
    assert sign_of_another_task(builder_of().dataset, 32) is None
    assert sign_of_another_task(with_answers("a", "b", "c"), 32) is None
    aliased = [Example(str(i), "Q?", ("word " * 40, str(i))) for i in range(20)]
    assert sign_of_another_task(Dataset("given", [], aliased, "", open_book=False), 32) is None


def test_stop_strings_and_a_pattern_find_an_answer_on_a_later_line_and_are_another_cell():
    builder = short_answer(stop="\n\n", pattern=r"^So: (.*)")
    prompts, rows = scored(builder, lambda request: Completion(" Well.\nSo: Rome\n\nSo: Oslo"))
    assert (prompts[0].request.stop, rows[0].prediction) == (("\n\n",), "Rome")
    assert builder.task.settings().keys() == {"task", "task.stop", "task.pattern"}
    assert short_answer(budget=64).task.settings() == {}


def test_a_stop_string_keeps_its_backslashes():
    assert short_answer(stop=["\\newline"]).task.stop == ("\\newline",)


@pytest.mark.parametrize("settings", [{"stop": [""]}, {"pattern": "("}])
def test_a_bad_stop_string_or_pattern_is_refused(settings):
    with pytest.raises(UserError, match=f"task.{next(iter(settings))}"):
        short_answer(**settings)


def test_chat_replies_that_lose_their_gold_answer_are_noticed_and_a_pattern_rescores_them():
    builder = short_answer(chat=True)
    query = builder.dataset.questions[0]
    reply = Completion(f"Let me see.\n=> {query.answers[0]}")
    _, rows = scored(builder, lambda request: reply, [query])
    assert "task.pattern" in builder.task.warnings(rows, builder.dataset, True, 4)[0]
    assert builder.task.warnings(rows, builder.dataset, False, 4) == []
    assert kind_of_mistake(["em", "f1"], rows[0], "en") == "not_in_passage"

    mended = short_answer(chat=True, pattern="=> (.*)")
    row = scorer_of(mended).rescored_row(rows[0], query, mended.request([], query))
    assert (row.further["em"], row.raw, row.in_passage) == (1, reply.text, True)
    assert mended.task.warnings([row], builder.dataset, True, 4) == []


def test_short_answers_are_compared_by_the_datas_own_rules():
    for rules, em in [("squad", 0), ("trivia_qa", 1)]:
        builder = builder_of("k=0", dataset=replace(with_answers("Jay-Z"), normalization=rules))
        assert scored(builder, lambda request: Completion("Jay Z"))[1][0].further["em"] == em


def test_a_metric_may_be_named_like_a_measure_of_another_task_only():
    metric = "+metrics.accuracy=examples.contains.contains"
    assert list(settings_of(metric).metrics) == ["accuracy"]
    with pytest.raises(UserError, match=r"metrics\.accuracy needs another name"):
        settings_of("dataset=sample_choice", metric)


def test_one_sweep_runs_each_preset_with_its_task_through_an_api(tmp_path):
    grid = ["dataset=sample_choice,sample_reasoning,sample_long_answer", "k=2", "seeds=0"]
    with Vllm() as server:
        server.answer = lambda prompt: " It is 10.\nThe answer is 10."
        server.logprob = lambda before, token: -1.0 if token == " positive" else -2.0
        results = run(
            tmp_path, *server.overrides(), *grid, "perturbation=gold,flip_label", "limit=4"
        )
    said = {
        (path.split("/")[2], path.split("/")[3].split("-")[0]): {row["prediction"] for row in rows}
        for path, rows in predictions(tmp_path / "study").items()
    }
    assert said == {
        ("sample_choice", "gold"): {"positive"},
        ("sample_choice", "flip_label"): {"positive"},
        ("sample_reasoning", "gold"): {"10"},
        ("sample_long_answer", "gold"): {"It is 10.\nThe answer is 10."},
    }
    assert {"accuracy", "macro_f1", "rougeL"} <= set(results.columns)
