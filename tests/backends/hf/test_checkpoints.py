"""Checkpoints as researchers save them."""

import json
import shutil
import sys
from dataclasses import replace

import peft
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForImageTextToText

from icl.errors import ModelError, UserError
from tests.backends.hf import tiny
from tests.backends.hf.tiny import LLAMA_LIKE, backend_of, save, save_tiny, tiny_config, tiny_model

REQUESTS = tiny.REQUESTS[-2:]


def answers(backend):
    return tiny.answers(backend, REQUESTS)


def expected_answers(model):
    return tiny.expected_answers(model, REQUESTS)


def rewrite(path, change):
    save_file(change({k: v.clone() for k, v in load_file(path).items()}), path, {"format": "pt"})


def prefixed(prefix):
    return lambda weights: {prefix + key: value for key, value in weights.items()}


@pytest.mark.parametrize("family", ["llama", "gpt2"])
@pytest.mark.parametrize(
    "prefix", ["_orig_mod.", "module.", "module._orig_mod.", "_orig_mod.module."]
)
def test_weights_saved_from_a_wrapped_model_load(tmp_path, family, prefix):
    model = tiny_model(family)
    assert "weight_names" not in backend_of(save(model, tmp_path)).identity()
    rewrite(tmp_path / "model.safetensors", prefixed(prefix))
    assert answers(backend_of(tmp_path)) == expected_answers(model)
    # The answers of a random model may be cached under the bare fingerprint.
    assert "weight_names" in backend_of(tmp_path).identity()


def test_layers_that_were_compiled_one_by_one_load_from_a_bin_file(tmp_path):
    save(model := tiny_model(), tmp_path)
    (tmp_path / "model.safetensors").unlink()
    weights = {k.replace(".mlp.", "._orig_mod.mlp."): v for k, v in model.state_dict().items()}
    torch.save(weights, tmp_path / "pytorch_model.bin")
    assert "weight_names" in backend_of(tmp_path).identity()
    assert answers(backend_of(tmp_path)) == expected_answers(model)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (prefixed("student."), r"would be random.*such as student\."),
        (lambda w: {k: v for k, v in w.items() if "lm_head" not in k}, "1 of .* lm_head.weight"),
        (lambda w: w | {"model.norm.weight": torch.ones(3)}, "1 of .* model.norm.weight"),
        (lambda w: w | {"model.q_proj.lora_A.weight": torch.ones(3)}, "would be ignored"),
    ],
)
def test_a_weight_that_stays_random_or_unused_is_an_error(tmp_path, change, message):
    save_tiny(tmp_path)
    rewrite(tmp_path / "model.safetensors", change)
    with pytest.raises(ModelError, match=message):
        answers(backend_of(tmp_path))


@pytest.fixture
def adapted(tmp_path):
    """A model with a LoRA adapter; its base is saved in base/ and the adapter in adapter/."""
    model = tiny_model()
    model.name_or_path = save(model, tmp_path / "base")
    config = peft.LoraConfig(target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    adapted = peft.get_peft_model(model, config).eval()
    adapted.save_pretrained(tmp_path / "adapter")
    return adapted


def test_an_adapter_alone_or_beside_its_base_is_applied_on_the_tree(adapted, tmp_path, caplog):
    base, adapter, expected = tmp_path / "base", tmp_path / "adapter", expected_answers(adapted)
    assert answers(backend_of(base)) != expected
    assert answers(backend_of(adapter)) == expected
    rewrite(adapter / "adapter_model.safetensors", prefixed("_orig_mod."))
    shutil.copytree(base, adapter, dirs_exist_ok=True)
    shutil.rmtree(base)
    assert answers(backend_of(adapter)) == expected
    assert "base_revision" in backend_of(adapter).identity()
    assert "plain generate" not in caplog.text


def test_an_adapters_identity_follows_its_base(adapted, tmp_path):
    before = backend_of(tmp_path / "adapter").identity()
    assert backend_of(tmp_path / "adapter").is_same_model(before)
    save_tiny(tmp_path / "base", seed=1)
    assert backend_of(tmp_path / "adapter").identity() != before
    assert not backend_of(tmp_path / "adapter").is_same_model(before)
    shutil.rmtree(tmp_path / "base")
    with pytest.raises(ModelError, match="Set base_model_name_or_path"):
        backend_of(tmp_path / "adapter").identity()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda w: dict(list(w.items())[1:]), "would be random"),
        (lambda w: w | {"base_model.model.other.lora_A.weight": torch.ones(2)}, "does not fit"),
        (lambda w: {key: torch.ones(2, 2) for key in w}, "does not fit"),
    ],
)
def test_an_adapter_that_does_not_load_whole_is_an_error(adapted, tmp_path, change, message):
    rewrite(tmp_path / "adapter/adapter_model.safetensors", change)
    with pytest.raises(ModelError, match=message):
        answers(backend_of(tmp_path / "adapter"))


def test_an_adapter_without_peft_is_refused_before_the_sweep(adapted, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "peft", None)
    with pytest.raises(UserError, match=r"pip install '\.\[peft\]'"):
        backend_of(tmp_path / "adapter").check()


@pytest.mark.network
def test_a_folder_without_a_tokenizer_takes_the_one_that_is_named(tmp_path):
    model = tiny_model("gpt2")
    model.save_pretrained(tmp_path / "model")
    tiny.tiny_tokenizer().save_pretrained(tmp_path / "tokenizer")
    backend = backend_of(tmp_path / "model")
    with pytest.raises(ModelError, match=r"has no tokenizer\. Set model\.tokenizer"):
        backend.check()
    (tmp_path / "model/tokenizer_config.json").write_text('{"tokenizer_class": "GPT2Tokenizer"}')
    with pytest.raises(ModelError, match=r"has no vocabulary\. Set model\.tokenizer"):
        replace(backend).check()

    named = replace(backend, tokenizer=str(tmp_path / "tokenizer"))
    assert answers(named) == expected_answers(model)
    tiny.tiny_tokenizer(bos_token=tiny.END).save_pretrained(tmp_path / "tokenizer")
    assert not replace(named).is_same_model(named.identity())
    with pytest.raises(ModelError, match="has only"):
        answers(replace(backend, tokenizer="openai-community/gpt2"))


QWEN_3_5 = {
    **LLAMA_LIKE,
    **dict.fromkeys(["head_dim", "linear_key_head_dim", "linear_value_head_dim"], 8),
    **dict.fromkeys(["linear_num_key_heads", "linear_num_value_heads"], 2),
    "layer_types": ["linear_attention", "full_attention"],
}
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_heads": 2}


@pytest.mark.parametrize(
    ("family", "text", "options"),
    [
        ("mistral3", "mistral", {**LLAMA_LIKE, "head_dim": 8, "sliding_window": 10}),
        ("gemma3", "gemma3_text", {**LLAMA_LIKE, "head_dim": 8, "sliding_window": 10}),
        ("qwen3_5", "qwen3_5_text", QWEN_3_5),
    ],
)
def test_a_nested_text_model_loads_in_the_dtype_asked_for(tmp_path, caplog, family, text, options):
    vision = {**VISION, "num_hidden_layers": 1, "depth": 1, "out_hidden_size": 32}
    text_config = tiny_config(text, **options).to_dict()
    config = AutoConfig.for_model(family, text_config=text_config, vision_config=vision)
    torch.manual_seed(0)
    model = AutoModelForImageTextToText.from_config(config).eval()
    save(model.bfloat16(), tmp_path)
    saved = json.loads((tmp_path / "config.json").read_text())
    saved["dtype"], saved["text_config"]["dtype"] = None, "bfloat16"
    (tmp_path / "config.json").write_text(json.dumps(saved))

    exact = AutoModelForImageTextToText.from_pretrained(tmp_path, dtype=torch.float32)
    assert answers(backend_of(tmp_path)) == expected_answers(exact)
    assert ("plain generate" in caplog.text) == (family == "qwen3_5")
    assert backend_of(tmp_path, device="cuda").settings()["dtype"] == "bfloat16"


def test_remote_code_does_not_run_unless_it_is_trusted(tmp_path):
    save_tiny(tmp_path)
    config = {"model_type": "x", "auto_map": {"AutoConfig": "own.C"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(ModelError, match="trust_remote_code=true"):
        backend_of(tmp_path).context_window()
    assert not (tmp_path / "ran").exists()
