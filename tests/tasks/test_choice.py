import math
from dataclasses import dataclass, replace

import pytest
import torch

from icl.errors import UserError
from icl.prompting.window import Window
from icl.tasks.choice import Choice
from icl.tasks.labels import labels_of
from icl.tasks.replies.naming import named_choice
from icl.types import Completion, Dataset, Example
from tests.backends.hf import tiny
from tests.tasks.asking import builder_of, scored, scorer_of

SAMPLE = ("dataset=sample_choice", "k=2")
LABELS = ("negative", "positive", "very positive indeed")


def data(*rows, pool=2):
    """Rows are (question, answer, choices). The first `pool` of them are the pool."""
    examples = [Example(f"e{i}", q, (a,), choices=c) for i, (q, a, c) in enumerate(rows)]
    return Dataset("given", examples[:pool], examples[pool:], "", open_book=False)


REVIEWS = data(
    *((text, LABELS[i % 3], LABELS) for i, text in enumerate(["one", "two", "a b", "x"]))
)
OPTIONS = data(*[("Q?", "a", ("a", "b"))] * 3, ("R?", "bb", ("c", "bb", "dddd", "e")))


def with_task(dataset, *overrides, window=None, **settings):
    builder = builder_of(*SAMPLE, *overrides, dataset=dataset, window=window)
    return replace(builder, task=replace(builder.task, **settings))


def by_target(scores):
    return lambda request: Completion("", logprob=scores(request), tokens_target=2)


@dataclass
class Model:
    name = "toy"
    max_new_tokens = 32
    likelihoods: bool = True
    chat: bool = False

    def gives_logprob(self):
        return self.likelihoods

    def is_chat(self):
        return self.chat


@pytest.fixture(scope="module", params=["gpt2", "llama"])
def forward_pass(request, tmp_path_factory):
    """A backend, and the log-probability of a continuation from its model's plain forward pass."""
    model = tiny.tiny_model(request.param, **tiny.SMALL if request.param == "gpt2" else {})
    backend = tiny.backend_of(tiny.save(model, tmp_path_factory.mktemp(request.param)))
    encode = tiny.tiny_tokenizer().encode

    @torch.inference_mode()
    def logprob(prompt, continuation):
        kept = prompt.rstrip()
        ids = torch.tensor([encode(prompt + continuation)])
        each = model(ids).logits[0, :-1].log_softmax(-1).gather(1, ids.T[1:])
        return each[len(encode(kept)) - 1 :].sum().item()

    return backend, logprob


@pytest.mark.parametrize("method", ["direct", "channel", "calibrated"])
def test_scores_are_those_of_a_plain_forward_pass(forward_pass, method):
    backend, logprob = forward_pass
    builder = with_task(REVIEWS, method=method)
    assert [len(tiny.tiny_tokenizer().encode(f" {label}")) > 1 for label in LABELS] == [0, 0, 1]
    requests = {r for prompt in builder.build(REVIEWS.questions, 0) for r in prompt.requests}
    prompts, rows = scored(builder, dict(backend.complete(list(requests))).get)
    shown = [(demo.question, demo.answer) for demo in prompts[0].head.shown]

    def direct(text, label):
        head = "".join(f"Text: {q}\nSentiment: {a}\n\n" for q, a in shown)
        return logprob(f"{head}Text: {text}\nSentiment:", f" {label}")

    def channel(text, label):
        head = "".join(f"Sentiment: {a}\nText: {q}\n\n" for q, a in shown)
        return logprob(f"{head}Sentiment: {label}\nText:", f" {text}")

    def calibrated(text, label):
        prior = sum(math.exp(direct(empty, label)) for empty in ("N/A", "", "[MASK]")) / 3
        return direct(text, label) - math.log(prior)

    by_hand = {"direct": direct, "channel": channel, "calibrated": calibrated}[method]
    for row in rows:
        expected = [by_hand(row.question, label) for label in LABELS]
        assert row.further["choice_scores"] == pytest.approx(expected, abs=1e-3)
        assert row.prediction == row.raw == LABELS[expected.index(max(expected))]
        assert row.further["accuracy"] == (row.prediction == row.answers[0])


@pytest.mark.parametrize(
    ("normalize", "scores", "prediction"),
    [
        ("none", [-2, -3, -4, -2], "c"),
        ("token", [-1, -1.5, -2, -1], "c"),
        ("char", [-2, -1.5, -1, -2], "dddd"),
    ],
)
def test_a_score_is_divided_by_its_length_and_a_tie_goes_to_the_first(
    normalize, scores, prediction
):
    builder = replace(with_task(OPTIONS, normalize=normalize), logprob=True)
    given = {" c": -2, " bb": -3, " dddd": -4, " e": -2}
    row = scored(builder, by_target(lambda request: given.get(request.target, -1)))[1][1]
    assert (row.further["choice_scores"], row.prediction) == (scores, prediction)
    assert row.further["logprob"] == -3


@pytest.mark.parametrize("logprob", [None, math.nan])
def test_a_missing_likelihood_is_never_a_choice(logprob):
    with pytest.raises(UserError, match="cannot be compared"):
        scored(with_task(OPTIONS), by_target(lambda request: logprob))


def test_totals_hold_the_levels_of_guessing_and_macro_f1_needs_shared_labels():
    def totals(dataset):
        builder = with_task(dataset)
        rows = scored(builder, by_target(lambda request: -len(request.target)))[1]
        assert all("macro_f1" not in row.further for row in rows)
        return scorer_of(builder).totals(rows, [Completion("")]).further

    assert totals(OPTIONS) == {"accuracy": 50, "chance": 37.5, "method": "direct"}
    labelled = data(*(("Q?", label, ()) for label in ["no", "yes", "no", "no", "no", "yes"]))
    assert totals(labelled) == pytest.approx(
        {"accuracy": 75, "macro_f1": 300 / 7, "chance": 50, "majority": 75, "method": "direct"}
    )


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        (["no", "yes", "maybe"], r"e2 has the answer \['maybe'\]"),
        (["no", "no", "no"], "two or more choices"),
        (["Yes", "yes", "yes"], "'Yes' and 'yes'"),
        (["yes.", "yes", "yes"], "two classes"),
        (["\uff59es", "yes", "yes"], "two classes"),
        (["1.0", "1", "1"], "two classes"),
    ],
)
def test_labels_that_cannot_be_right_are_refused(answers, message):
    with pytest.raises(UserError, match=message):
        labels_of(data(*(("Q?", answer, ()) for answer in answers)))


@pytest.mark.parametrize(
    ("answers", "warning"),
    [
        (["postive", *["positive", "negative"] * 20], "the label 'postive'"),
        (["neutral", *["positive", "negative"] * 3], None),
        (["0", "1"] * 20, "dataset.labels=[negative,positive]"),
        (["1", "2", "3", "-1"] * 20, None),
    ],
)
def test_labels_that_look_unmeant_are_noticed(answers, warning, caplog):
    with_task(data(*((f"Q{i}?", each, ()) for i, each in enumerate(answers)), pool=4)).check()
    assert warning in caplog.text if warning else not caplog.text


def test_a_model_without_likelihoods_writes_its_choice_and_the_cell_says_so(caplog):
    task = Choice(name="choice", normalize="char").fitted(REVIEWS, Model(likelihoods=False))
    assert task.settings() == {
        "task": "choice",
        "task.method": "generate",
        "task.normalize": "none",
    }
    assert "task.method=generate" in caplog.text
    for model, message in [(Model(likelihoods=False), "needs likeli"), (Model(chat=True), "chat")]:
        with pytest.raises(UserError, match=message):
            Choice(name="choice", method="channel").fitted(REVIEWS, model)


def test_a_written_choice_is_asked_with_the_options_and_one_that_names_none_is_wrong():
    builder = with_task(REVIEWS, method="generate")
    prompts, rows = scored(builder, lambda r: Completion(" Negative.\n" * ("x\nOpt" in r.prompt)))
    ending = "Text: x\nOptions: negative; positive; very positive indeed\nSentiment:"
    assert prompts[1].request.prompt.endswith(ending)
    assert [(row.prediction, row.further["accuracy"]) for row in rows] == [("", 0), ("negative", 1)]
    assert "1 of one seed's 2 replies" in builder.task.warnings(rows, REVIEWS, False, 2)[0]
    assert builder.task.facts(rows, REVIEWS)["unnamed"] == 1
    assert builder.task.warnings(rows[1:], REVIEWS, False, 2) == []


@pytest.mark.parametrize(
    ("reply", "choices", "place"),
    [
        ("POSITIVE.", ["negative", "positive"], 1),
        ("The sentiment is positive", ["negative", "positive"], 1),
        ("Positive, although it sounds negative", ["negative", "positive"], 1),
        ("negative or positive", ["negative", "positive"], None),
        ("not positive", ["negative", "positive"], None),
        ("It is very good", ["good", "very good"], 1),
        ("It is not entailment", ["entailment", "not entailment"], 1),
        ("nothing", ["no", "yes"], None),
        ("-1", ["1", "-1"], 1),
        ("(B)", ["water", "fire"], 1),
        ("C", ["water", "fire"], None),
        ("A", ["B", "A"], 1),
        ("这是正面的", ["负面", "正面"], 1),
        ("", ["?", "."], None),
    ],
)
def test_a_reply_names_a_choice_only_where_it_is_plain_which(reply, choices, place):
    assert named_choice(reply, choices, by_letter=True) == place


@pytest.mark.parametrize("method", ["direct", "generate"])
def test_abstract_labels_are_scored_as_shown_and_recorded_by_their_own_names(method):
    builder = with_task(REVIEWS, "perturbation=abstract_label", method=method)
    words = builder.perturbation.label_words(REVIEWS, 0)
    wanted = f" {words['negative']}"
    prompts, rows = scored(builder, lambda r: Completion(wanted, logprob=float(r.target == wanted)))
    assert words != builder.perturbation.label_words(REVIEWS, 1)
    assert not any("tive" in f"{r.prompt}{r.target}" for p in prompts for r in p.requests)
    assert (rows[1].prediction, rows[1].further["accuracy"], rows[1].changed) == ("negative", 1, 2)
    assert rows[1].further["choice_words"] == [words[label] for label in LABELS]
    query = prompts[1].query
    assert scorer_of(builder).rescored_row(rows[1], query, builder.request([], query)) == rows[1]


@pytest.mark.parametrize("method", ["direct", "channel", "calibrated", "generate"])
def test_every_request_of_a_question_fits_the_window_and_shows_the_same_demonstrations(method):
    def measure(requests):
        return [len(request.prompt + (request.target or "")) for request in requests]

    dataset = data(*((f"text {i}", "ab"[i % 2], ("a", "b", "long")) for i in range(8)), pool=6)
    controls = 0
    for size in range(110, 190, 3):
        window = Window(size, measure)
        builder = with_task(dataset, "perturbation=abstract_label", window=window, method=method)
        prompt = replace(builder, k=6).build(dataset.questions, 0)[0]
        shown = len(prompt.head.shown)
        assert max(measure(prompt.requests)) <= size
        assert {request.prompt.count("\n\n") for request in prompt.requests} == {shown}
        if not prompt.control:
            gold = replace(with_task(dataset, method=method), k=shown + 1)
            assert max(measure(gold.build(dataset.questions, 0)[0].requests)) > size
        controls += any("long" in f"{r.prompt}{r.target}" for r in prompt.control_requests)
    assert controls


@pytest.mark.parametrize(
    ("template", "prompt", "target"),
    [
        ("Q: {question} A: {answer}", "A: negative Q:", " x"),
        ("{question}\n{answer}", "negative\n", "x"),
        ('Says "{question}"\nIt is [{answer}]', 'It is [negative]\nSays "', 'x"'),
        ("{question}->{answer}", "negative->", "x"),
    ],
)
def test_the_channel_puts_the_answer_and_its_label_first_in_any_format(template, prompt, target):
    builder = with_task(REVIEWS, method="channel")
    builder = replace(builder, format=replace(builder.format, template=template))
    request = builder.request([], REVIEWS.questions[1])
    assert (request.prompt, request.target, request.generate) == (prompt, target, False)


def test_calibration_leaves_out_the_passage_too():
    rows = [Example(f"e{i}", "Q?", ("a",), "A passage.", ("a", "b")) for i in range(2)]
    dataset = Dataset("given", rows[:1], rows[1:], "", open_book=True)
    builder = with_task(dataset, "prompt=label", method="calibrated")
    assert [request.prompt for request in builder.requests(builder.page([]), rows[1])[2::2]] == [
        f"Context: {text}\nText: {text}\nLabel:" for text in ("N/A", "", "[MASK]")
    ]


def test_a_letter_names_an_option_but_not_a_label_that_all_rows_share():
    def predicted(dataset):
        return Choice(name="choice").answer_given("B", dataset.questions[-1], dataset).prediction

    assert (predicted(OPTIONS), predicted(REVIEWS)) == ("bb", "")


def test_a_question_with_two_right_labels_has_no_class_for_macro_f1():
    both = replace(REVIEWS, questions=[replace(REVIEWS.questions[0], answers=LABELS[:2])])
    assert [measure.name for measure in Choice(name="choice").measures(both)] == ["accuracy"]


def test_settings_that_the_method_does_not_use_make_no_other_cell():
    plain = Choice(name="choice")
    assert replace(plain, stop=".", pattern="x").fitted(REVIEWS, Model()) == plain


def test_the_choices_are_part_of_a_prompts_fingerprint():
    builder, query = with_task(OPTIONS), OPTIONS.questions[0]
    one, other = builder.build([query, replace(query, choices=("a", "c"))], 0)
    assert one.fingerprint != other.fingerprint
    assert other.row()["scored"] == [{"prompt": one.request.prompt, "targets": [" a", " c"]}]


def always_right(dataset, ending):
    """A model that is sure of each character of the right answer, and of its end."""

    def reply(request):
        asked = [q for q in dataset.questions if q.question in request.prompt]
        expected = f"{asked[0].answers[0]}{ending}" if asked else ""
        target = request.target.lstrip()
        wrong = sum(not expected.startswith(target[: end + 1]) for end in range(len(target)))
        logprob = -9.0 * wrong - 0.01 * len(target) if asked else -1.0
        return Completion("", logprob=logprob, tokens_target=len(target.split()))

    return reply


@pytest.mark.parametrize("labels", [("billing", "billing dispute"), ("1", "10", "1.5", "2")])
@pytest.mark.parametrize(
    ("override", "chat", "ending"),
    [
        ("task.normalize=none", False, "\n"),
        ("task.normalize=char", False, "\n"),
        ("task.normalize=token", False, "\n"),
        ("task.method=calibrated", False, "\n"),
        ("prompt=one_line", False, " |"),
        ("prompt.template='{question} It is {answer}.'", False, ".\n"),
        ("prompt=one_line", True, "\n"),
    ],
)
def test_a_choice_that_another_starts_can_win(labels, override, chat, ending):
    rows = ((f"Ticket {i}!", label, labels) for i, label in enumerate(labels * 2))
    dataset = data(*rows)
    builder = builder_of(*SAMPLE, override, dataset=dataset, chat=chat)
    prompts, rows = scored(builder, always_right(dataset, ending))
    assert all(request.target.endswith(ending) for request in prompts[0].requests)
    assert [row.prediction for row in rows] == [row.answers[0] for row in rows]


def test_the_end_of_an_answer_is_scored_as_in_a_plain_forward_pass(forward_pass):
    backend, logprob = forward_pass
    labels = ("positive", "positive indeed")
    builder = with_task(data(*((text, labels[1], labels) for text in ["one", "two", "x"])))
    (prompt,) = builder.build(builder.dataset.questions, 0)
    (row,) = scored(builder, dict(backend.complete(prompt.requests)).get)[1]
    expected = [logprob(prompt.request.prompt, f" {label}\n") for label in labels]
    assert row.further["choice_scores"] == pytest.approx(expected, abs=1e-3)


def test_a_letter_counts_the_options_as_the_file_lists_them():
    example = replace(OPTIONS.questions[-1], listed=("c", "c", "bb", "dddd", "e"))
    assert Choice(name="choice").answer_given("D", example, OPTIONS).prediction == "dddd"
