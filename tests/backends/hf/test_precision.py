"""What half precision and quantized weights must not round away."""

import json

import peft
import pytest
import torch
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

from icl.backends.hf.backend import HuggingFaceBackend
from icl.backends.hf.kernels import layers
from icl.backends.hf.loading import loader
from icl.errors import ModelError
from icl.types import Request
from tests.backends.hf.tiny import (
    LLAMA_LIKE,
    REQUESTS,
    SMALL,
    answers,
    backend_of,
    expected_answers,
    save,
    tiny_model,
    tiny_tokenizer,
)
from tests.scripted import run

CHOICES = [Request("one two", target=word, generate=False) for word in (" positive", " negative")]


@pytest.fixture(autouse=True)
def no_timing(monkeypatch):
    monkeypatch.setattr(loader, "product_rate", lambda dtype: 1.0)


def lead_of_second(backend, others=()):
    (_, first), (_, second), *_ = answers(backend, [*CHOICES, *others])
    return second - first


def close_call(family="gpt2", **options):
    """After any prompt, the choices' logits are 24 and 24 + 1/32, which bfloat16 rounds to 24."""
    model = tiny_model(family, **options or SMALL, tie_word_embeddings=False)
    norm, head = model.transformer.ln_f, model.lm_head.weight.data
    norm.weight.data.zero_()
    norm.bias.data.zero_()[:2] = 1
    (first,), (second,) = (tiny_tokenizer().encode(each.target) for each in CHOICES)
    head.zero_()[[first, second], 0] = 24
    head[second, 1] = 1 / 32
    return model


@pytest.mark.parametrize(
    "settings", [{}, {"decoder": "plain"}, {"device_map": "cpu"}, {"batch_size": 1}], ids=str
)
def test_choices_that_would_tie_in_bfloat16_are_told_apart(tmp_path, settings):
    backend = backend_of(save(close_call(), tmp_path), dtype="bfloat16", **settings)
    assert lead_of_second(backend) == pytest.approx(1 / 32, abs=1e-4)
    assert lead_of_second(backend, [Request("one")]) == pytest.approx(1 / 32, abs=1e-4)


def test_the_cpus_faster_head_scores_with_the_original_weights(tmp_path, monkeypatch):
    def unpacked(weight, bias):  # few CPUs can pack bfloat16
        layer = torch.nn.Linear(1, 1)
        layer.weight, layer.bias = torch.nn.Parameter(weight), bias
        return layer

    monkeypatch.setattr(layers, "can_pack", lambda dtype: True)
    monkeypatch.setattr(layers, "PackedLinear", unpacked)
    backend = backend_of(save(close_call(), tmp_path), dtype="bfloat16")
    assert lead_of_second(backend) == pytest.approx(1 / 32, abs=1e-4)


def test_text_keeps_the_models_own_logits_beside_rows_that_are_scored(tmp_path):
    name = save(close_call(), tmp_path)
    backend = backend_of(name, dtype="bfloat16", device_map="cpu", max_new_tokens=1)
    written = [Request("one two three")]
    assert answers(backend, written + CHOICES)[0] == answers(backend, written)[0]


def test_a_study_asks_again_only_for_likelihoods_that_were_rounded(tmp_path, monkeypatch):
    model, asked = ["model=hf", f"model.name={save(tiny_model(), tmp_path / 'model')}"], []
    grid = [*model, "model.dtype=float32,bfloat16", "model.max_new_tokens=2", "k=0", "limit=2"]

    def sweep():
        asked.clear()
        for dataset in ("sample_closed_book", "sample_choice"):
            run(tmp_path, *grid, "seeds=0", f"dataset={dataset}")
        return set(asked)

    def noting(self, requests, complete=HuggingFaceBackend.complete):
        asked.extend((self.dtype, "text" if each.generate else "likelihood") for each in requests)
        return complete(self, requests)

    monkeypatch.setattr(HuggingFaceBackend, "complete", noting)
    with monkeypatch.context() as release:
        release.setattr(HuggingFaceBackend, "likelihood_identity", lambda self: {})
        assert len(sweep()) == 4
    assert sweep() == {("bfloat16", "likelihood")}
    assert sweep() == set()


def adapt(model, folder, spread, **config):
    """Save an adapter whose second factors have this spread, and give the model that has it."""
    torch.manual_seed(0)
    adapted = peft.get_peft_model(model, peft.LoraConfig(**config)).eval()
    for name, weight in adapted.named_parameters():
        if "lora_B" in name or "lora_embedding_A" in name:
            weight.data.normal_(std=spread)
    adapted.save_pretrained(folder, save_embedding_layers=False)
    return adapted


@pytest.mark.parametrize("decoder", ["tree", "plain"])
def test_an_update_below_the_steps_of_bfloat16_survives(tmp_path, caplog, decoder):
    model = close_call()
    model.lm_head.weight.data[:, 1] = 0
    model.name_or_path = save(model, tmp_path / "base")
    adapted = adapt(model, tmp_path / "adapter", 0.0, target_modules=["lm_head"], r=1, lora_alpha=1)
    (second,) = tiny_tokenizer().encode(CHOICES[1].target)
    model.lm_head.lora_A.default.weight.data.zero_()[0, 0] = 1
    model.lm_head.lora_B.default.weight.data[second] = 1 / 32  # it is added to a weight of 24
    adapted.save_pretrained(tmp_path / "adapter", save_embedding_layers=False)
    backend = backend_of(tmp_path / "adapter", dtype="bfloat16", decoder=decoder)
    assert lead_of_second(backend) == pytest.approx(1 / 32, abs=1e-4)
    assert "plain generate" not in caplog.text


@pytest.mark.parametrize("targets", [["lm_head", "q_proj", "up_proj"], ["embed_tokens"]], ids=str)
def test_an_adapter_on_tied_weights_changes_only_its_own_layer(tmp_path, caplog, targets):
    model = tiny_model(**LLAMA_LIKE, tie_word_embeddings=True)
    model.name_or_path = save(model, tmp_path / "base")
    with pytest.warns(UserWarning, match="tie"):
        adapted = adapt(model, tmp_path / "adapter", 0.1, target_modules=targets)
        backend = backend_of(tmp_path / "adapter")
        assert answers(backend, REQUESTS[-3:]) == expected_answers(adapted, REQUESTS[-3:])
    assert backend.identity()["adapter"] == "unmerged"
    assert "plain generate" not in caplog.text


def test_an_adapter_on_a_four_bit_base_answers_as_peft_does(tmp_path, caplog):
    pytest.importorskip("bitsandbytes")
    name = save(tiny_model(**LLAMA_LIKE | {"hidden_size": 64}), tmp_path / "whole")
    four_bits = BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    options = {"quantization_config": four_bits, "device_map": "cpu"}
    base = save(AutoModelForCausalLM.from_pretrained(name, **options), tmp_path / "base")
    model = AutoModelForCausalLM.from_pretrained(base, device_map="cpu")
    adapted = adapt(model, tmp_path / "adapter", 0.005, target_modules="all-linear")
    expected = expected_answers(adapted, REQUESTS[-3:])
    assert answers(backend_of(base), REQUESTS[-3:]) != expected
    assert answers(backend_of(tmp_path / "adapter"), REQUESTS[-3:]) == expected
    assert "plain generate" not in caplog.text


@pytest.mark.parametrize(
    ("dtype", "config", "was_right"),
    [
        ("float32", {}, True),
        ("bfloat16", {}, False),
        ("float16", {}, False),
        ("float32", {"quantization_config": {"quant_method": "bitsandbytes"}}, False),
    ],
)
def test_only_answers_of_a_lossy_merge_are_another_models(tmp_path, dtype, config, was_right):
    model = tiny_model()
    model.name_or_path = save(model, tmp_path / "base")
    adapt(model, tmp_path / "adapter", 0.1, target_modules=["q_proj"])
    path = tmp_path / "base/config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | config))
    backend = backend_of(tmp_path / "adapter", dtype=dtype)
    keys = ["backend", "name", "max_new_tokens", "revision", "base_revision", "chat", "dtype"]
    released = {key: backend.identity()[key] for key in [*keys, "window"]}
    assert (backend.identity() == released) == backend.is_same_model(released) == was_right


def test_an_adapter_that_peft_steers_for_each_input_is_refused(tmp_path):
    model = tiny_model()
    model.name_or_path = save(model, tmp_path / "base")
    steered = {"alora_invocation_tokens": [5], "task_type": "CAUSAL_LM"}
    adapt(model, tmp_path / "adapter", 0.1, target_modules=["q_proj"], **steered)
    with pytest.raises(ModelError, match="peft's own forward pass"):
        answers(backend_of(tmp_path / "adapter", dtype="bfloat16"))
