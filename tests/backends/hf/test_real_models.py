import random
from dataclasses import replace

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from icl.cells.job import Job
from tests.options import settings_of
from tests.scripted import run

pytestmark = pytest.mark.network

GPT2, INSTRUCT = "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"
ON_CPU = ("model.device=cpu", "model.max_new_tokens=12")


def requests_of(*overrides):
    jobs = [
        Job(settings_of(*overrides, *ON_CPU, f"k={k}", "limit=3", "logprob=true")) for k in (0, 2)
    ]
    return jobs[0].settings.model, [
        p.request for job in jobs for lot in job.prompts(0) for p in lot
    ]


@pytest.mark.parametrize("option", ["gpt2", "smollm2_135m"])
def test_the_tree_gives_the_text_of_generate_and_the_logprob_of_a_forward_pass(option):
    backend, requests = requests_of(f"model={option}")
    fast = dict(backend.complete(requests))
    shuffled = random.Random(0).sample(requests, len(requests))
    small_steps = dict(replace(backend, batch_size=7).complete(shuffled))

    tokenizer = AutoTokenizer.from_pretrained(backend.name)
    model = AutoModelForCausalLM.from_pretrained(backend.name, dtype=torch.float32)
    for request in requests:
        ids = tokenizer(request.prompt, return_tensors="pt").input_ids
        whole = tokenizer(request.prompt + request.target, return_tensors="pt").input_ids
        with torch.inference_mode():
            output = model.generate(ids, do_sample=False, max_new_tokens=12)[0, ids.shape[1] :]
            logprobs = model(whole).logits[0, :-1].log_softmax(-1).gather(1, whole.T[1:])
        line = tokenizer.decode(output, skip_special_tokens=True).split("\n")[0]
        for completion in (fast[request], small_steps[request]):
            assert completion.text.split("\n")[0] == line
            expected = logprobs[ids.shape[1] - 1 :].sum().item()
            assert completion.logprob == pytest.approx(expected, abs=1e-3)
    computed = sum(completion.tokens_computed for completion in fast.values())
    assert backend.distinct_tokens(requests) < computed < sum(backend.prompt_tokens(requests))


def test_a_chat_model_runs_on_the_tree_through_its_template(caplog):
    backend, requests = requests_of(
        "model=hf", f"model.name={INSTRUCT}", "model.chat=true", "prompt.turns=true"
    )
    fast = dict(backend.complete(requests[3:]))
    plain = dict(replace(backend, decoder="plain").complete(requests[3:]))
    assert {r: c.text for r, c in fast.items()} == {r: c.text for r, c in plain.items()}
    assert all(completion.text.strip() for completion in fast.values())
    assert "plain generate" not in caplog.text


def test_an_encoder_decoder_model_answers_on_the_plain_path(tmp_path, caplog):
    results = run(
        tmp_path,
        "model=hf",
        "model.name=google/flan-t5-small",
        "k=1",
        "seeds=0",
        "limit=8",
        "logprob=true",
    )
    assert results.em[0] >= 50
    assert -5 < results.logprob[0] < 0
    assert "has an encoder" in caplog.text
