from dataclasses import replace

import pytest
import torch

from icl.backends.hf.decoding import tree
from icl.backends.hf.decoding.plain import PlainDecoder
from icl.backends.hf.kernels.layers import CentredHead, can_pack
from icl.backends.hf.loading import loader
from icl.errors import UserError
from icl.types import Request
from tests.backends.hf.tiny import (
    LLAMA_LIKE,
    REQUESTS,
    SMALL,
    answers,
    backend_of,
    close_to,
    expected_answers,
    save,
    save_tiny,
    tiny_model,
)
from tests.scripted import predictions, run

pytestmark = pytest.mark.slow

SLIDING = {**LLAMA_LIKE, "head_dim": 8, "sliding_window": 10}
MIXED = {**SLIDING, "layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = {"num_local_experts": 2, "num_experts_per_tok": 1}
LLAMA4 = {
    **LLAMA_LIKE,
    **EXPERTS,
    "head_dim": 8,
    "intermediate_size_mlp": 64,
    "no_rope_layers": [1, 0],
    "attention_chunk_size": 79,  # the second chunk ends inside the answers
    "floor_scale": 20,
    "attn_scale": 0.5,
}
SERVED = {
    "gpt2": {**SMALL, "scale_attn_by_inverse_layer_idx": True},
    "llama": LLAMA_LIKE,
    "gpt_neox": {**SMALL, "intermediate_size": 64},
    "qwen2": {**LLAMA_LIKE, "hidden_size": 24},  # the compiled kernel takes no heads of size 6
    "qwen3": {**LLAMA_LIKE, "head_dim": 8},
    "phi": LLAMA_LIKE,
    "opt": {**SMALL, "ffn_dim": 64, "word_embed_proj_dim": 32},
    "mistral": SLIDING,
    "phi3": {**SLIDING, "sliding_window": 135},  # it ends inside the trunks
    "olmo3": MIXED,
    "gemma2": {**MIXED, "attn_logit_softcapping": 0.5, "attn_implementation": "eager"},
    "gemma3_text": MIXED,
    "gpt_oss": {**MIXED, **EXPERTS, "initializer_range": 0.5},
    "llama4_text": LLAMA4,
}
FALLING_BACK = {
    "gpt_neo": {
        "hidden_size": 32,
        "num_layers": 2,
        "num_heads": 4,
        "window_size": 10,
        "attention_types": [[["global", "local"], 1]],
    },
    "bloom": SMALL,
    "falcon": {**SMALL, "alibi": True},
    "mpt": SMALL,
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2},
    "lfm2": {**LLAMA_LIKE, "layer_types": ["conv", "full_attention"]},
    "phimoe": {**SLIDING, "num_local_experts": 2},  # its layers do not state their window
    "rwkv": {"hidden_size": 32, "num_hidden_layers": 2},  # it answers otherwise in a batch
}
FAMILIES = SERVED | FALLING_BACK


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_is_served_exactly_or_falls_back_with_one_line(
    tmp_path, caplog, monkeypatch, family
):
    compiled = []
    monkeypatch.setattr(loader, "compiled_kernel", lambda: compiled.append(family))
    model = tiny_model(family, **FAMILIES[family])
    backend = backend_of(save(model, tmp_path))
    requests = REQUESTS[2:] if family in SERVED else [*REQUESTS[:3], REQUESTS[-1]]
    assert answers(backend, requests) == expected_answers(model, requests)
    assert caplog.text.count("runs on plain generate") == (family in FALLING_BACK)
    assert bool(compiled) == (family in SERVED or family == "phimoe")  # only its trial tells


@pytest.mark.parametrize("family", ["gpt2", "llama", "phi3", "gemma3_text"])
def test_without_a_compiler_torch_attends_to_the_same_effect(tmp_path, monkeypatch, family):
    monkeypatch.setattr(tree, "compiled_kernel", lambda: None)
    model = tiny_model(family, **SERVED[family])
    backend = backend_of(save(model, tmp_path))
    assert answers(backend, REQUESTS[2:]) == expected_answers(model, REQUESTS[2:])


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(tree, "_is_on_cpu", lambda model: False)


@pytest.mark.parametrize("family", ["gpt2", "llama", "phi3", "gemma2", "gpt_oss", "llama4_text"])
def test_the_code_for_gpus_is_exact_on_the_cpu(tmp_path, caplog, as_on_a_gpu, family):
    model = tiny_model(family, **SERVED[family])
    backend = backend_of(save(model, tmp_path), batch_size=100)
    assert answers(backend, REQUESTS[2:]) == expected_answers(model, REQUESTS[2:])
    assert "plain generate" not in caplog.text


def test_the_code_for_gpus_scores_in_half_precision(tmp_path, caplog, as_on_a_gpu):
    exact = backend_of(save_tiny(tmp_path), max_new_tokens=1)
    pairs = zip(answers(replace(exact, dtype="bfloat16")), answers(exact), strict=True)
    assert 1e-3 < max(abs(ours - theirs) for (_, ours), (_, theirs) in pairs) < 0.3
    assert "plain generate" not in caplog.text


def words(count):
    """A request whose prompt has this many tokens."""
    return Request(
        " ".join(["one", *(["two", "three", "four", "five", "six"] * 9)][:count]),
        target=" the end",
        stop=(),
    )


@pytest.mark.parametrize("is_cpu", [True, False], ids=["cpu", "gpu"])
@pytest.mark.parametrize("family", ["phi3", "llama"])  # only Phi-3 reads the prompt again
def test_longrope_leaves_the_tree_only_for_answers_that_cross_its_switch(
    tmp_path, monkeypatch, family, is_cpu
):
    monkeypatch.setattr(tree, "_is_on_cpu", lambda model: is_cpu)
    factors = {"short_factor": [1.0, 1.1, 1.2, 1.3], "long_factor": [2.0, 3.0, 5.0, 8.0]}
    switch = {"original_max_position_embeddings": 20}
    rope = {"rope_type": "longrope", "factor": 4.0, **factors, **switch}
    options = {"rope_parameters": rope, "max_position_embeddings": 80, **switch}
    backend = backend_of(save_tiny(tmp_path, family, **LLAMA_LIKE, **options), batch_size=8)
    requests = [words(count) for count in (3, 15, 16, 19, 20, 21, 40)]
    assert backend.prompt_tokens(requests) == [3, 15, 16, 19, 20, 21, 40]
    expected = close_to(answers(replace(backend, decoder="plain"), requests))
    generated, generate = [], PlainDecoder._generate

    def noting(self, batch):
        generated.extend(each.prompt_length for each in batch)
        return generate(self, batch)

    monkeypatch.setattr(PlainDecoder, "_generate", noting)
    assert answers(backend, requests) == expected
    assert sorted(generated) == [16, 19, 20]
    assert answers(backend, requests[:2]) == expected[:2]  # the store now holds long keys


@pytest.mark.parametrize("is_cpu", [True, False], ids=["cpu", "gpu"])
def test_dynamic_rope_is_on_the_tree_up_to_its_window(tmp_path, caplog, monkeypatch, is_cpu):
    monkeypatch.setattr(tree, "_is_on_cpu", lambda model: is_cpu)
    rope = {"rope_type": "dynamic", "factor": 4.0}
    model = tiny_model(**LLAMA_LIKE, rope_parameters=rope, max_position_embeddings=30)
    backend, requests = backend_of(save(model, tmp_path)), [words(3), words(23), words(24)]
    assert answers(backend, requests) == expected_answers(model, requests)
    assert "plain generate" not in caplog.text
    with pytest.raises(UserError, match="needs 31 of 30 tokens"):
        answers(backend, [words(25)])


def test_a_sliding_window_holds_across_steps_and_calls(tmp_path):
    model = tiny_model("gemma3_text", **MIXED)
    backend = backend_of(save(model, tmp_path), batch_size=7)
    for requests in (REQUESTS[:2], REQUESTS[2:4]):
        assert answers(backend, requests) == expected_answers(model, requests)


def test_the_trial_catches_what_the_configuration_does_not_reveal(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(loader, "tree_obstacle", lambda config: None)
    model = tiny_model("lfm2", **FAMILIES["lfm2"])
    assert answers(backend_of(save(model, tmp_path))) == expected_answers(model)
    assert "layers that are not plain attention" in caplog.text


def test_the_trial_catches_wrong_logits(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(tree, "use_fast_layers", lambda m, _: m.model.norm.weight.data.mul_(2))
    model = tiny_model()
    assert answers(backend_of(save(model, tmp_path))) == expected_answers(model)
    assert "other logits on a tree" in caplog.text


def test_the_fallback_batches_and_the_reference_does_not(tmp_path, monkeypatch):
    backend = backend_of(save_tiny(tmp_path, "bloom", **SMALL))
    sizes, generate = [], PlainDecoder._generate

    def counting(self, batch, **options):
        sizes.append(len(batch))
        return generate(self, batch, **options)

    monkeypatch.setattr(PlainDecoder, "_generate", counting)
    alone = answers(replace(backend, decoder="plain"))
    assert sizes == [1] * len(REQUESTS)
    assert answers(backend) == close_to(alone)
    assert sizes[-1] == len(REQUESTS)


def test_a_device_map_runs_on_the_tree_with_no_index_tensor_to_misplace(tmp_path, caplog):
    model = tiny_model()
    backend, kept = backend_of(save(model, tmp_path), device_map="cpu"), []

    def note(module, args, kwargs, output):
        if "tree_step" in kwargs and "logits_to_keep" in kwargs:
            kept.append(kwargs["logits_to_keep"])

    with torch.nn.modules.module.register_module_forward_hook(note, with_kwargs=True):
        found = answers(backend)
    assert found == expected_answers(model)
    assert kept and not any(map(torch.is_tensor, kept))
    assert "plain generate" not in caplog.text


@pytest.mark.parametrize(("family", "seconds"), [("gpt2", 3.0), ("mistral", 0.5)])
def test_bfloat16_stays_near_float32_and_warns_where_it_is_slower(
    tmp_path, caplog, monkeypatch, family, seconds
):
    rates = {torch.bfloat16: 1 / seconds, torch.float32: 1.0}
    monkeypatch.setattr(loader, "product_rate", rates.get)
    exact = backend_of(save_tiny(tmp_path, family, **SERVED[family]), max_new_tokens=1)
    half = replace(exact, dtype="bfloat16")
    pairs = list(zip(answers(half), answers(exact), strict=True))
    assert 1e-3 < max(abs(ours - theirs) for (_, ours), (_, theirs) in pairs) < 0.3
    assert sum(ours == theirs for (ours, _), (theirs, _) in pairs) >= len(pairs) - 2
    assert half.identity() != exact.identity()
    assert "plain generate" not in caplog.text
    assert ("3.0 times as long in bfloat16" in caplog.text) == (seconds > 1)


def test_half_precision_logits_far_from_zero_keep_their_differences():
    torch.manual_seed(0)
    head, hidden = torch.nn.Linear(64, 100, bias=False), torch.randn(8, 64).bfloat16()
    head.weight.data[:, 0], hidden[:, 0] = 1, -100  # as in GPT-2
    exact = hidden.float() @ head.bfloat16().weight.float().T
    assert (head(hidden) - exact).abs().max() > 0.2
    if not can_pack(torch.bfloat16):
        pytest.skip("oneDNN has no bfloat16 on this CPU")
    assert (CentredHead(head)(hidden) - exact).abs().max() < 0.02


def test_the_7b_experiment_runs_on_its_architecture_and_a_repeat_loads_no_weights(
    tmp_path, monkeypatch
):
    name = save_tiny(tmp_path / "pythia", "gpt_neox", **SERVED["gpt_neox"])
    grid = ["experiment=paper_7b", "model=pythia_6_9b", f"model.name={name}"]
    grid += ["model.max_new_tokens=2", "dataset=sample", "limit=2", "seeds=0"]
    loads, load = [], loader.load
    monkeypatch.setattr(loader, "load", lambda options: loads.append(options) or load(options))
    assert len(run(tmp_path, *grid)) == 1 + 6 * 3
    loader.RESIDENT.drop()
    run(tmp_path, *grid, f"output_dir={tmp_path}/again")
    assert len(loads) == 1
    assert predictions(tmp_path / "again") == predictions(tmp_path / "study")
