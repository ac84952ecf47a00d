"""Samples follow the model's distribution, and depend only on their number and their prompt."""

from collections import Counter
from dataclasses import replace

import pytest
import torch
from scipy.stats import chisquare

from icl import UserError
from icl.backends.hf.decoding.continuation import Sampler
from icl.backends.hf.decoding.sampling import draw
from icl.types import Request
from tests.backends.hf.tiny import PROMPTS, answers, backend_of, save, tiny_model, tiny_tokenizer

SAMPLES = [Request(prompt, sample=number) for prompt in PROMPTS[:3] for number in range(4)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save(tiny_model(), tmp_path_factory.mktemp("tiny"))


def nucleus(logits, temperature, top_p):
    """By transformers' own definition."""
    from transformers import TopPLogitsWarper

    return TopPLogitsWarper(top_p)(None, logits.double() / temperature).softmax(-1)


def assert_follows(counts, chances):
    total = counts.total()
    assert all(chances.get(outcome, 0) > 0 for outcome in counts)
    common = [outcome for outcome, chance in chances.items() if chance * total >= 5]
    seen, expected = [counts[x] for x in common], [chances[x] * total for x in common]
    if total - sum(expected) > 1e-3:
        seen, expected = [*seen, total - sum(seen)], [*expected, total - sum(expected)]
    assert len(common) > 3 and chisquare(seen, expected).pvalue > 0.001


@pytest.mark.parametrize(("temperature", "top_p"), [(1, 1), (0.8, 0.8), (3, 0.9)])
def test_draws_follow_the_tempered_nucleus(temperature, top_p):
    """At temperature 3 the nucleus is wider than the tokens that are tried first."""
    logits = 2 * torch.randn(1, 700, generator=torch.Generator().manual_seed(0))
    samplers = [Sampler(temperature, top_p, key // 4) for key in range(6000)]
    tokens = draw(logits.expand(6000, -1), samplers, [0, 1, 2, 3] * 1500)
    chances = dict(enumerate(nucleus(logits, temperature, top_p)[0].tolist()))
    assert_follows(Counter(tokens), chances)


@pytest.mark.slow
@torch.inference_mode()
def test_answers_of_two_tokens_follow_the_models_joint_distribution(folder):
    model, tokenizer, chances = tiny_model(), tiny_tokenizer(), Counter()
    prompt = tokenizer.encode("one two")
    first = nucleus(model(torch.tensor([prompt])).logits[:, -1], 0.6, 0.8)[0]
    for one in first.nonzero()[:, 0].tolist():
        second = nucleus(model(torch.tensor([[*prompt, one]])).logits[:, -1], 0.6, 0.8)[0]
        for two in second.nonzero()[:, 0].tolist():
            text = tokenizer.decode([one, two], skip_special_tokens=True) if one else ""
            chances[text] += float(first[one] * second[two])
    backend = backend_of(folder, temperature=0.6, top_p=0.8, max_new_tokens=2)
    requests = [Request("one two", stop=(), sample=number) for number in range(1500)]
    assert_follows(Counter(text for text, _ in answers(backend, requests)), chances)


@pytest.mark.parametrize("temperature", [0.3, 1.0])
def test_a_sample_does_not_depend_on_the_batch_the_order_or_the_decoder(folder, temperature):
    """The tree drafts tokens and shares rows of logits. Plain `generate` does neither."""
    backend = backend_of(folder, temperature=temperature, top_p=0.95, max_new_tokens=10)
    together = answers(backend, SAMPLES)
    assert len(set(together)) > len(SAMPLES) / 2
    assert answers(backend, SAMPLES[::-1])[::-1] == together
    assert answers(backend, SAMPLES[5:6]) == together[5:6]
    assert answers(replace(backend, batch_size=7), SAMPLES[::3]) == together[::3]
    assert answers(replace(backend, decoder="plain"), SAMPLES[::2]) == together[::2]


def test_the_fallback_samples_alike_in_a_batch_and_alone(tmp_path):
    model = tiny_model("bloom", hidden_size=32, num_hidden_layers=2, num_attention_heads=4)
    backend = backend_of(save(model, tmp_path), temperature=2.0)
    together = answers(backend, SAMPLES)
    assert len(set(together)) > len(SAMPLES) / 2
    assert [answers(backend, [each])[0] for each in SAMPLES[::4]] == together[::4]


def test_a_vanishing_temperature_is_greedy_and_a_likelihood_is_never_tempered(folder):
    asked = [Request(PROMPTS[0], target=" the end", sample=3)]
    ((text, logprob),) = answers(backend_of(folder), asked)
    assert answers(backend_of(folder, temperature=1e-60), asked)[0][0] == text
    assert answers(backend_of(folder, temperature=5), asked)[0][1] == pytest.approx(logprob, 1e-4)


def test_top_p_alone_changes_no_identity_and_bad_values_are_refused(folder):
    greedy = backend_of(folder).identity()
    assert backend_of(folder, top_p=0.5).identity() == greedy and "temperature" not in greedy
    for settings in ({"temperature": -1}, {"top_p": 0}, {"top_p": 1.5}):
        with pytest.raises(UserError, match=next(iter(settings))):
            backend_of(folder, **settings)
