from dataclasses import replace

import pytest
import torch

from icl.backends.hf import loading
from icl.backends.hf.backend import HuggingFaceBackend
from icl.backends.hf.tree import TreeDecoder
from icl.errors import ModelError
from icl.types import Request
from tests.backends.hf.tiny import LLAMA_LIKE, SMALL, save_tiny
from tests.scripted import predictions, run

# Two trunks that are long enough for blocks of their own, and a prompt that shares neither.
TRUNKS = [f"{start} two three four five six seven eight nine ten " * 14 for start in ("one", "un")]
PROMPTS = [trunk + tail for trunk in TRUNKS for tail in ("a b c", "a b d", "x", "a b")]
REQUESTS = [Request(prompt, target=" the end") for prompt in [*PROMPTS, "alone"]]
SERVED = {
    "gpt2": {**SMALL, "scale_attn_by_inverse_layer_idx": True},
    "llama": LLAMA_LIKE,
    "gpt_neox": {**SMALL, "intermediate_size": 64},
    "qwen3": {**LLAMA_LIKE, "head_dim": 8},
    "phi": LLAMA_LIKE,
    "opt": {**SMALL, "ffn_dim": 64, "word_embed_proj_dim": 32},
}
FALLING_BACK = {
    "mistral": {**LLAMA_LIKE, "sliding_window": 10},
    "gemma2": {**LLAMA_LIKE, "head_dim": 8, "sliding_window": 10},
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
}


def answers(backend):
    completions = dict(backend.complete(REQUESTS))
    return [
        (completions[r].text, pytest.approx(completions[r].logprob, abs=1e-3)) for r in REQUESTS
    ]


def tiny_backend(folder, family="llama", **settings):
    name = save_tiny(folder, family, **{**SERVED, **FALLING_BACK}[family])
    return HuggingFaceBackend(name=name, max_new_tokens=6, device="cpu", **settings)


@pytest.mark.parametrize("family", [*SERVED, *FALLING_BACK])
def test_a_family_is_served_exactly_or_falls_back_with_one_line(tmp_path, caplog, family):
    backend = tiny_backend(tmp_path, family)
    assert answers(backend) == answers(replace(backend, decoder="plain"))
    assert caplog.text.count("runs on plain generate") == (family in FALLING_BACK)


def test_the_trial_catches_what_the_configuration_does_not_reveal(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(loading, "_obstacle", lambda model: None)
    for family in ("bloom", "lfm2"):
        backend = tiny_backend(tmp_path / family, family)
        assert answers(backend) == answers(replace(backend, decoder="plain"))
    assert caplog.text.count("runs on plain generate") == 2


def test_running_out_of_memory_shrinks_the_wave_and_changes_no_answer(
    tmp_path, monkeypatch, caplog
):
    backend = tiny_backend(tmp_path)
    expected, forward, calls = answers(backend), TreeDecoder._forward, []

    def failing(self, pieces):
        calls.append(self._step_rows)
        if len(calls) in (2, 4):
            raise torch.OutOfMemoryError
        return forward(self, pieces)

    monkeypatch.setattr(TreeDecoder, "_forward", failing)
    assert answers(backend) == expected
    assert calls[-1] == calls[0] // 4
    assert "Out of memory" in caplog.text


def test_little_free_memory_means_waves_and_the_same_answers(tmp_path, monkeypatch):
    backend = tiny_backend(tmp_path)
    expected = answers(replace(backend, decoder="plain"))
    monkeypatch.setattr("icl.backends.hf.tree.free_bytes", lambda model: 0)
    assert answers(backend) == expected


def test_a_device_map_and_half_precision_run_on_the_tree(tmp_path, caplog):
    backend = tiny_backend(tmp_path)
    assert answers(replace(backend, device_map="cpu")) == answers(backend)
    half = replace(backend, dtype="bfloat16")
    assert len(answers(half)) == len(REQUESTS)
    assert half.identity() != backend.identity()
    assert "plain generate" not in caplog.text


def test_a_folders_identity_follows_its_files_and_not_how_it_is_run(tmp_path):
    backend = tiny_backend(tmp_path)
    before = backend.identity()
    assert replace(backend, batch_size=3, decoder="plain", dtype="float32").identity() == before
    save_tiny(tmp_path, "llama", seed=1, **LLAMA_LIKE)
    assert replace(backend).identity() != before


def test_remote_code_does_not_run_unless_it_is_trusted(tmp_path):
    (tmp_path / "config.json").write_text(
        '{"model_type": "x", "auto_map": {"AutoConfig": "own.C"}}'
    )
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(ModelError, match="trust_remote_code=true"):
        HuggingFaceBackend(name=str(tmp_path)).context_window()
    assert not (tmp_path / "ran").exists()


def test_the_7b_experiment_runs_on_its_architecture_and_a_repeat_loads_no_weights(
    tmp_path, monkeypatch
):
    name = save_tiny(tmp_path / "pythia", "gpt_neox", **SERVED["gpt_neox"])
    grid = [
        "experiment=paper_7b",
        "model=pythia_6_9b",
        f"model.name={name}",
        "model.max_new_tokens=2",
    ]
    grid += ["dataset=sample", "limit=2", "seeds=0"]
    loads, read_weights = [], loading._read_weights
    monkeypatch.setattr(loading, "_read_weights", lambda o: loads.append(o) or read_weights(o))
    assert len(run(tmp_path, *grid)) == 1 + 6 * 3
    loading._loaded.clear()
    run(tmp_path, *grid, f"output_dir={tmp_path}/again")
    assert len(loads) == 1
    assert predictions(tmp_path / "again") == predictions(tmp_path / "study")
