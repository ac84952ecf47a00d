"""Tiny models with random weights, saved as a user's local folder would be."""

from functools import cache

import pytest
import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from icl.backends.hf.backend import HuggingFaceBackend
from icl.types import Request

SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
LLAMA_LIKE = {**SMALL, "intermediate_size": 64, "num_key_value_heads": 2}
END = "<|endoftext|>"
CORPUS = (
    "one un two three four five six seven eight nine ten a b c d x the end alone very positive "
    "negative\n\nContext: It is\nQuestion: What Who When\nAnswer: in of and was\nReview: Sentiment:"
)
# Two trunks that are long enough for blocks of their own, and a prompt that shares neither.
TRUNKS = [f"{start} two three four five six seven eight nine ten " * 14 for start in ("one", "un")]
PROMPTS = [trunk + tail for trunk in TRUNKS for tail in ("a b c", "a b d", "x", "a b")]
REQUESTS = [Request(prompt, target=" the end") for prompt in [*PROMPTS, "alone"]]


@cache
def _trained():
    trained = ByteLevelBPETokenizer()
    trained.train_from_iterator(
        [CORPUS], min_frequency=1, special_tokens=[END], show_progress=False
    )
    return trained._tokenizer


def tiny_tokenizer(**options):
    return PreTrainedTokenizerFast(tokenizer_object=_trained(), eos_token=END, **options)


def tiny_config(family, **options):
    ids = dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"], 0)
    # Large weights, so that the text depends on the context and is far from ties.
    usual = {"vocab_size": _trained().get_vocab_size(), "initializer_range": 0.3, **ids}
    return AutoConfig.for_model(family, **usual | options)


def tiny_model(family="llama", seed=0, **options):
    torch.manual_seed(seed)
    return AutoModelForCausalLM.from_config(tiny_config(family, **options or LLAMA_LIKE)).eval()


def save(model, folder, tokenizer=None):
    model.save_pretrained(folder)
    (tokenizer or tiny_tokenizer()).save_pretrained(folder)
    return str(folder)


def save_tiny(folder, family="llama", seed=0, **options):
    return save(tiny_model(family, seed, **options), folder)


def backend_of(name, **settings):
    return HuggingFaceBackend(name=str(name), **{"max_new_tokens": 6, "device": "cpu"} | settings)


def answers(backend, requests=REQUESTS):
    completions = dict(backend.complete(requests))
    return [(completions[r].text, completions[r].logprob) for r in requests]


@torch.inference_mode()
def expected_answers(model, requests=REQUESTS):
    """What `answers` should be, from whole forward passes of the model as the test made it."""
    tokenizer, found = tiny_tokenizer(), []
    for request in requests:
        prompt, answer, text = tokenizer.encode(request.prompt), [], ""
        while len(answer) < 6 and 0 not in answer and "\n" not in text:
            answer.append(model(torch.tensor([prompt + answer])).logits[0, -1].argmax().item())
            text = tokenizer.decode(answer, skip_special_tokens=True)
        ids = torch.tensor([tokenizer.encode(request.prompt + request.target)])
        logprobs = model(ids).logits[0, :-1].log_softmax(-1).gather(1, ids.T[1:])
        found.append((text, pytest.approx(logprobs[len(prompt) - 1 :].sum().item(), abs=1e-3)))
    return found


def close_to(found):
    return [(text, pytest.approx(logprob, abs=1e-3)) for text, logprob in found]
