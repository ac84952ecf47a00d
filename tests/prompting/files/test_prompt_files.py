"""A user's own prompt, from its file to what the model gets."""

import json
from dataclasses import replace

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl.data.local import Files
from icl.errors import UserError
from icl.prompting.export import export
from icl.prompting.files.prompt_file import PromptFile
from icl.prompting.window import Window
from icl.types import Shape
from tests.planted import icl_study
from tests.prompting.files.tickets import (
    MESSAGES,
    QUEUES,
    TRIAGE,
    jobs,
    prompts,
    setup,
    tickets,
    write_csv,
)
from tests.replying import ASKED, replies
from tests.scripted import run
from tests.server import Server
from tests.tasks.asking import builder_of

AWKWARD = 'Cost: ${plan} $5 \\n \\\\ {"queue": "x"} {nope} {{"{{"}}x}} %s\r\n\n{{subject}}|{body}\n'


@pytest.mark.parametrize("api", ["chat", "completions"])
def test_a_server_gets_the_files_own_bytes(tmp_path, api):
    rows = [{"subject": "{{x}} ${y} {body}", "body": 'a\\b "c"\n\\1', "queue": "sales"}]
    rows += [{"subject": "b", "body": "c", "queue": "outage"}]
    with Server(answer=lambda prompt: "sales") as server:
        results = run(tmp_path, *setup(tmp_path, AWKWARD, rows), *server.overrides(api))
    head = 'Cost: ${plan} $5 \\n \\\\ {"queue": "x"} {nope} {{x}} %s\r\n\n'
    sent = {call.prompt for call in server.calls}
    assert {head + '{{x}} ${y} {body}|a\\b "c"\n\\1', head + "b|c"} <= sent
    assert set(results.em) == {50}


def test_messages_keep_their_turns_and_fill_the_system_message(tmp_path):
    (job,) = jobs(tmp_path, *setup(tmp_path, MESSAGES), "model=replying")
    request = next(p.request for p in prompts(job) if "Part 3 " in p.request.prompt)
    assert [tuple(message) for message in request.messages] == [
        ("system", "You work for Firm 3.\n\nBe brief."),
        ("user", "Refund {subject}?"),
        ("assistant", '{"queue": "billing"}'),
        ("user", "Ticket 1: Part 3 is broken. It was new. We need billing."),
    ]
    assert len(job.questions) == 15  # nothing is held out


def test_drawn_demonstrations_take_the_place_of_the_files_own(tmp_path):
    answer = 'prompt.answer=\'{"queue": "{{answer}}"}\''
    grid = [*setup(tmp_path, MESSAGES, tickets(40)), "model=replying", "k=2", answer]
    gold, wrong = jobs(tmp_path, *grid, "task=choice", "perturbation=gold,flip_label")
    ours, theirs = (prompts(job)[0].request.messages for job in (gold, wrong))
    assert [m.role for m in ours] == ["system", *["user", "assistant"] * 2, "user"]
    assert [a == b for a, b in zip(ours, theirs, strict=True)] == [True, *[True, False] * 2, True]
    assert f"We need {json.loads(ours[2].content)['queue']}." in ours[1].content


def test_in_a_text_they_stand_at_the_mark_and_look_like_the_query(tmp_path):
    (job,) = jobs(tmp_path, *setup(tmp_path, rows=tickets(40)), "k=2")
    _, *blocks, query = prompts(job)[0].request.prompt.partition("alone.")[2].split("\n\n")
    assert len(blocks) == 2 and query.endswith("\nQueue:")
    for block in blocks:
        queue = block.rpartition("Queue: ")[2]
        assert block.startswith("Subject: Ticket") and f"We need {queue}." in block


def file_of(text, **settings):
    return PromptFile(name="p", path="p.md", text=text, **settings)


def builder_for(folder, file, **changes):
    write_csv(folder / "tickets.csv", tickets(200))
    source = Files(
        eval=str(folder / "tickets.csv"), answer_column="queue", variables=("subject", "body")
    )
    builder = builder_of("task=choice", "k=0", dataset=source.load(Shape.CHOICE))
    return replace(builder, format=file, **changes)


@pytest.mark.parametrize(("chat", "space"), [(False, " "), (True, "")])
def test_a_choice_is_scored_as_a_demonstration_writes_it(tmp_path, chat, space):
    builder = builder_for(tmp_path, file_of(TRIAGE, answer="<q>{{answer}}</q>"), chat=chat)
    (prompt,) = builder.build(builder.dataset.questions[:1], seed=0)
    assert [each.target for each in prompt.requests] == [f"{space}<q>{q}</q>" for q in QUEUES]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_the_gaps_between_demonstrations_count_against_the_window(tmp_path, end):
    def measure(requests):
        return [len(request.prompt) for request in requests]

    whole = builder_for(tmp_path, file_of(TRIAGE.replace("\n", end)), k=20)
    queries = whole.dataset.questions[:1]
    (size,) = measure([whole.build(queries, seed=0)[0].request])
    for room, count in ((size, 20), (size - 1, 19)):
        (prompt,) = replace(whole, window=Window(room, measure)).build(queries, seed=0)
        assert len(prompt.head.shown) == count


@pytest.mark.parametrize(
    "text",
    [
        "[system]\nBe brief.\n[user]\n{{x}}\n",
        "[system]\r\nBe brief.\r\n[user]\r\n{{x}}\r\n",
        "[system]\rBe brief.\r[user]\r{{x}}\r",
        "[system] \nBe brief.\n[user]\t\n{{x}}",
        "\n[system]\nBe brief.\n[user]\n{{x}}",
    ],
)
def test_messages_may_stand_under_their_roles(text):
    assert file_of(text).written == (("system", "Be brief."), ("user", "{{x}}"))


TURNS = [{"role": "system", "content": "Cut.\n\nno\n\nÄ"}, {"role": "user", "content": "{{body}}"}]


@pytest.mark.parametrize(
    ("name", "text", "kept"),
    [
        ("prompt.json", "\n".join(map(json.dumps, TURNS)), "Ä"),
        ("prompt.json", json.dumps({"top_p": 0.5, "messages": TURNS}), '"top_p": 0.5'),
        ("prompt.yaml", json.dumps(TURNS), "content: |-\n    no\n\n    Ä\n"),
        ("prompt.yaml", f"a: {{{{b}}}}\nc: !env D\nmessages: {json.dumps(TURNS)}", "c: !env"),
    ],
)
def test_any_file_that_is_read_can_be_exported(tmp_path, name, text, kept):
    file = PromptFile(name="p", path=name, text=text, without=(1,))
    exported = export(builder_for(tmp_path, file, chat=True))[name]
    again = PromptFile(name="p", path=name, text=exported)
    assert again.written == (("system", "no\n\nÄ"), ("user", "{{body}}"))
    assert kept in exported


def test_parts_are_paragraphs_and_items_and_a_heading_goes_with_its_last():
    assert [(part.text[:9], part.has_variable) for part in file_of(TRIAGE).parts] == [
        ("You route", False),
        ("- Refunds", False),
        ("- Errors ", False),
        ("Reply wit", False),
        ("{{example", True),
        ("Subject: ", True),
    ]
    assert "## Rules\n\n- Errors" in file_of(TRIAGE, without=(2,)).messages[0].content
    text = "# Rules\n- a\n- b\n\n# Input\n{{x}}"
    assert file_of(text, without=(1, 2)).messages[0].content == "# Input\n{{x}}"


LINES = ["", "word", "# Head", "- item", "  more", "1. one", "```", "> quote", "<tag>", "</tag>"]


@given(st.lists(st.sampled_from(LINES), max_size=12), st.sampled_from(["\n", "\r\n"]), st.data())
def test_leaving_parts_out_only_ever_removes_text(lines, end, data):
    text = end.join([*lines, "", "{{x}}"])
    whole = file_of(text)
    assert whole.messages[0].content == "".join(piece.text for piece in whole.pieces) == text
    free = [part.number for part in whole.parts if not part.has_variable]
    cut = data.draw(st.sets(st.sampled_from(free))) if free else set()
    left, letters = file_of(text, without=tuple(cut)).messages[0].content, iter(text)
    assert all(letter in letters for letter in left)
    assert all(part.text.strip() in left for part in whole.parts if part.number not in cut)


BLANK = [*tickets(3), {**tickets(4)[3], "body": " "}]


@pytest.mark.parametrize(
    ("files", "overrides", "message"),
    [
        ({"prompt": "Hi\n\n{{subjct}}"}, [], r"subjct.*Did you mean.*subject.*line 3"),
        ({"prompt": '[\n{"role": "user",\n"content" 1}]', "name": "p.json"}, [], "line 3"),
        ({"prompt": "- role: user\n  content: [", "name": "p.yaml"}, [], "line 2"),
        ({"prompt": "a\n{% if body %}{{body}}{% endif %}"}, [], "line 2.*Jinja"),
        ({"prompt": "{{ body | upper }}"}, [], "Jinja"),
        ({"prompt": "{{body}} {{queue}}"}, [], "queue.*answer"),
        ({"prompt": "No variable."}, [], "has no variable"),
        ({"rows": BLANK}, [], "(row|line) 5.*body"),
        ({"prompt": MESSAGES}, [], "chat model"),
        ({"prompt": "{{body}}", "rows": tickets(40)}, ["k=2"], "no place for demonstrations"),
        ({}, ["prompt.without=[9]"], "1 to 6"),
        ({}, ["prompt.without=[6]"], "has a variable"),
    ],
)
def test_a_mistake_is_named_before_anything_is_asked(tmp_path, files, overrides, message):
    with pytest.raises(UserError, match=message):
        jobs(tmp_path, *setup(tmp_path, **files), *overrides)


def test_two_files_are_compared_with_their_flips_and_the_study_keeps_them(tmp_path, monkeypatch):
    def router(prompt):
        is_lost = "Refunds" not in prompt and "need billing" in prompt
        return "sales" if is_lost else prompt.rpartition("We need ")[2].partition(".")[0]

    replies(monkeypatch, router)
    given_ = setup(tmp_path, rows=tickets(60))
    (tmp_path / "short.md").write_text(TRIAGE.replace("- Refunds go to billing.\n", ""))
    given_[1] = f"prompt.path={tmp_path / 'triage.md'},{tmp_path / 'short.md'}"
    run(tmp_path, *given_, "model=replying")
    between = pd.read_csv(tmp_path / "study/tables/between.csv").query("measure == 'em'").iloc[0]
    assert (between.variant, between.verdict) == ("short.md", "lower")
    flips = pd.read_csv(tmp_path / "study/tables/flips.csv")
    assert (len(flips), set(flips.answers)) == (20, {"billing"})

    (tmp_path / "short.md").unlink()
    ASKED.clear()
    assert (icl_study("resume", tmp_path / "study"), ASKED) == (0, [])
