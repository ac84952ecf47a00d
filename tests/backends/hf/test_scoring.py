"""Requests that ask for a target's log-probability and for no text."""

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer, T5GemmaConfig

from icl.backends.hf.backend import HuggingFaceBackend
from icl.backends.hf.loading.loader import RESIDENT
from icl.errors import UserError
from icl.types import Request
from tests.backends.hf.tiny import LLAMA_LIKE, backend_of, save, save_tiny, tiny_tokenizer

HEAD = "Review: a fine film\nSentiment: positive\n\nReview: dull\nSentiment: negative\n\n"
PROMPTS = [f"{HEAD}Review: {text}\nSentiment:" for text in ("so good", "so bad")]
TARGETS = [" positive", " negative", " very positive", " very negative", " not at all good, sadly"]
REQUESTS = [
    Request(prompt, target=target, generate=False)
    for prompt in [*PROMPTS, HEAD, "Review: ", ""]
    for target in TARGETS
]


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return save_tiny(tmp_path_factory.mktemp("llama"), "llama", **LLAMA_LIKE)


@pytest.mark.parametrize("settings", [{}, {"batch_size": 3}, {"decoder": "plain"}], ids=str)
def test_scores_are_those_of_a_forward_pass_over_the_tokens_of_lm_eval(llama, settings):
    tokenizer = AutoTokenizer.from_pretrained(llama)
    model = AutoModelForCausalLM.from_pretrained(llama)
    scored = dict(HuggingFaceBackend(name=llama, **settings).complete(REQUESTS))
    for request in REQUESTS:
        context = tokenizer.encode(request.prompt.rstrip())
        target = tokenizer.encode(request.prompt + request.target)[len(context) :]
        ids = torch.tensor([(context or [tokenizer.eos_token_id]) + target])
        with torch.inference_mode():
            logprobs = model(ids).logits[0, :-1].log_softmax(-1).gather(1, ids.T[1:])
        completion = scored[request]
        assert completion.logprob == pytest.approx(logprobs[-len(target) :].sum().item(), abs=1e-3)
        assert (completion.text, completion.tokens_target) == ("", len(target))


@pytest.mark.network
def test_an_encoder_decoder_scores_the_target_as_its_whole_output():
    name = "google/flan-t5-small"
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForSeq2SeqLM.from_pretrained(name)
    for request, completion in HuggingFaceBackend(name=name).complete(REQUESTS[3:7]):
        labels = torch.tensor([tokenizer.encode(request.target, add_special_tokens=False)])
        loss = model(**tokenizer(request.prompt, return_tensors="pt"), labels=labels).loss
        assert completion.logprob == pytest.approx(-loss.item() * labels.numel(), abs=1e-3)


def test_a_score_takes_no_room_for_an_answer_and_choices_share_every_token_before_their_last(llama):
    backend, requests = HuggingFaceBackend(name=llama), REQUESTS[:4]
    length = backend.prompt_tokens(requests)[0]
    assert backend.window_needed(requests) == [length + 1, length + 1, length + 2, length + 2]
    assert backend.distinct_tokens(requests) == length + 1
    RESIDENT.drop()
    assert sum(score.tokens_computed for _, score in backend.complete(requests)) == length + 1


def test_an_empty_target_is_refused(llama):
    with pytest.raises(UserError, match="empty text"):
        list(HuggingFaceBackend(name=llama).complete([Request("a", target="", generate=False)]))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_t5gemma_which_names_no_start_token_scores_as_its_own_loss(tmp_path, dtype):
    half = {**LLAMA_LIKE, "head_dim": 8, "vocab_size": len(tiny_tokenizer()), "bos_token_id": 7}
    config = T5GemmaConfig(encoder=half, decoder=half, vocab_size=half["vocab_size"])
    torch.manual_seed(0)
    model, tokenizer = AutoModelForSeq2SeqLM.from_config(config).eval(), tiny_tokenizer()
    backend = backend_of(save(model, tmp_path), dtype=dtype)
    for request, completion in backend.complete(REQUESTS[3:7]):
        labels = torch.tensor([tokenizer.encode(request.target.strip())])
        loss = model(torch.tensor([tokenizer.encode(request.prompt)]), labels=labels).loss
        tolerance = 1e-3 if dtype == "float32" else 0.05
        assert completion.logprob == pytest.approx(-loss.item() * labels.numel(), abs=tolerance)
