"""What is kept of a checkpoint, so that planning needs neither transformers nor torch."""

import json
import os
import re
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants
from transformers import ByT5Tokenizer, PreTrainedTokenizerFast
from transformers.pytorch_utils import Conv1D

from icl.backends.hf import gpus
from icl.backends.hf.loading import descriptions, folders
from icl.backends.hf.loading.hub import Source, locate
from icl.backends.hf.loading.tokenizer import CopiedTokenizer, OriginalTokenizer
from tests.backends.hf.tiny import REQUESTS, backend_of, save, save_tiny, tiny_model, tiny_tokenizer
from tests.scripted import environment, scores

TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}Reply:"
SHAPE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
# Commands in turn, and after each whether the two libraries have been imported.
WATCHED = """
import json, sys
from icl.cli import main, study
for sys.argv[1:] in json.loads(sys.argv[1]):
    assert not (study.main() if sys.argv[1] == "status" else main.main())
    print("Imported:", *(name for name in ("torch", "transformers") if name in sys.modules))
"""


@pytest.fixture
def assets(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", tmp_path / "assets")
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    return tmp_path / "assets"


@pytest.mark.slow
def test_only_a_prompt_that_the_cache_lacks_imports_torch(tmp_path):
    model = tiny_model()
    model.config.max_position_embeddings = 2048
    name = save(model, tmp_path / "model", tiny_tokenizer(chat_template=TEMPLATE))

    usual = ["model=hf", f"model.name={name}", "model.device=cpu", "model.max_new_tokens=3"]
    usual += ["limit=2", "k=1", "seeds=0", "wandb.mode=disabled", "report.figures=false"]

    def imported(*commands):
        process = [sys.executable, "-c", WATCHED, json.dumps(commands)]
        done = subprocess.run(process, cwd=tmp_path, env=environment(), capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return re.findall("Imported: ?(.*)", done.stdout.decode())

    dry, real = [*usual, "dry_run=cost"], [*usual, "study=a"]
    expected = ["", "transformers", "torch transformers"]
    assert imported(dry, [*dry, "model.chat=true"], real) == expected
    assert imported([*usual, "study=b"], ["status", "outputs/a"]) == ["", ""]
    assert scores(tmp_path / "outputs/a") == scores(tmp_path / "outputs/b")


def test_a_second_reading_gives_the_first_ones_facts_even_after_damage(tmp_path, assets):
    source = locate(save(tiny_model(), tmp_path / "m", tiny_tokenizer(chat_template=TEMPLATE)))

    def read():
        facts = descriptions.model_facts.__wrapped__(source, False)
        tokenizer = descriptions.open_tokenizer(source, False)
        return type(tokenizer), (facts, tokenizer.facts, tokenizer.encode(["one two"], False))

    (first, expected), second = read(), read()
    assert (first, second) == (OriginalTokenizer, (CopiedTokenizer, expected))
    for path in [path for path in assets.rglob("*") if path.is_file()]:
        path.write_bytes(path.read_bytes()[:-1] + b" ")
        assert read()[1] == expected
    assert read() == second


def test_a_cache_that_cannot_be_written_costs_nothing_but_time(tmp_path, assets):
    assets.write_text("a file, where the folder should be")
    assert backend_of(save_tiny(tmp_path / "m")).context_window()


def test_no_copy_is_made_of_a_tokenizer_with_ways_of_its_own():
    class Lowering(PreTrainedTokenizerFast):
        def _encode_plus(self, text, *others, **options):
            return super()._encode_plus(
                [each.replace("Z", "z") for each in text], *others, **options
            )

    engine = tiny_tokenizer().backend_tokenizer
    assert OriginalTokenizer(PreTrainedTokenizerFast(tokenizer_object=engine)).definition()
    assert OriginalTokenizer(Lowering(tokenizer_object=engine)).definition() is None
    assert OriginalTokenizer(ByT5Tokenizer()).definition() is None


def test_weights_are_hashed_once_and_again_when_they_change(tmp_path, assets, monkeypatch):
    monkeypatch.setattr(folders, "_WORTH_KEEPING", 1000)
    monkeypatch.setattr(folders, "_SETTLED", 0)
    path = Path(save_tiny(tmp_path / "m"), "model.safetensors")
    first, status = folders.folder_revision(path.parent), path.stat()
    folders._digest.cache_clear()
    with monkeypatch.context() as watched:
        digest = folders.hashlib.file_digest
        watched.setattr(
            folders.hashlib,
            "file_digest",
            lambda file, kind: pytest.fail() if file.name == str(path) else digest(file, kind),
        )
        assert folders.folder_revision(path.parent) == first
    time.sleep(0.02)  # a tick of the file system's clock
    path.write_bytes(path.read_bytes()[:-4] + bytes(4))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))  # as cp -p does
    assert folders.folder_revision(path.parent) != first


def test_a_gpu_that_torch_has_found_is_remembered_for_the_same_devices(assets, monkeypatch):
    monkeypatch.setattr(gpus, "_may_have_driver", lambda: True)
    monkeypatch.setattr("icl.backends.hf.devices.automatic_device", lambda: "cuda:0")
    assert gpus.has_gpu()
    monkeypatch.setattr("icl.backends.hf.devices.automatic_device", lambda: "cpu")
    assert not gpus.has_gpu()  # torch is at hand, so it is asked
    monkeypatch.delitem(sys.modules, "torch")
    assert gpus.has_gpu()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert not gpus.has_gpu()


@pytest.mark.parametrize(
    ("family", "shape"),
    [
        ("llama", {"intermediate_size": 48, "num_key_value_heads": 2, "head_dim": 16}),
        ("gpt2", {}),
        ("gpt_neox", {"intermediate_size": 48}),
    ],
)
def test_the_time_estimate_counts_the_weights_that_each_token_passes(tmp_path, family, shape):
    model = tiny_model(family, **SHAPE, **shape)
    backend = backend_of(save(model, tmp_path))
    layers = (m for m in model.base_model.modules() if isinstance(m, torch.nn.Linear | Conv1D))
    head = model.get_output_embeddings().weight.numel()
    assert backend._facts.sizes == (sum(layer.weight.numel() for layer in layers), head)
    assert backend.guess_pace() > 0
    assert replace(backend, device="cuda").guess_pace() is None


def test_a_model_that_samples_does_not_count_as_repeating_itself():
    assert backend_of("any").repeats_itself()
    assert not backend_of("any", temperature=0.7).repeats_itself()


def test_effort_is_under_way_from_a_prompts_first_step_until_its_answer(tmp_path):
    backend = backend_of(save_tiny(tmp_path))
    open_requests = set(REQUESTS)
    for request, _ in backend.complete(REQUESTS):
        open_requests.remove(request)
        assert backend.effort_under_way().keys() == open_requests


@pytest.mark.parametrize("is_offline", [True, False])
def test_a_tokenizer_that_was_read_without_one_of_its_files_is_read_again(
    tmp_path, assets, monkeypatch, is_offline
):
    source = Source("someone/model", "a" * 40)
    snapshot = tmp_path / "hub/models--someone--model/snapshots" / source.revision
    save(tiny_model(), snapshot, tiny_tokenizer(chat_template=TEMPLATE))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(descriptions, "_is_offline", lambda: is_offline)  # else the network is down
    (snapshot / "chat_template.jinja").rename(tmp_path / "aside")
    assert descriptions.open_tokenizer(source, False).facts.template is None
    (tmp_path / "aside").rename(snapshot / "chat_template.jinja")
    assert descriptions.open_tokenizer(source, False).facts.template == TEMPLATE
