"""A model's identity follows what can change an answer, and nothing else."""

import hashlib
import json
import shutil
from dataclasses import replace

import pytest
import torch
from huggingface_hub import HfApi, constants
from huggingface_hub.hf_api import RepoFile

from icl.errors import ModelError
from icl.hashing import fingerprint
from tests.backends.hf.tiny import backend_of, save_tiny, tiny_model

BESIDE = ["notes.txt", "trainer_state.json", "training_args.bin", "optimizer.bin", "train.py"]
OLD, NEW, RETRAINED = "a" * 40, "b" * 40, "c" * 40


def released_identity(folder):
    """As version 0.1 made it."""
    suffixes = {".safetensors", ".bin", ".json", ".txt", ".model", ".jinja", ".py"}
    files = sorted(path for path in folder.iterdir() if path.suffix in suffixes)
    digests = [(path.name, hashlib.sha256(path.read_bytes()).hexdigest()) for path in files]
    return {
        "backend": "HuggingFaceBackend",
        "name": str(folder),
        "max_new_tokens": 6,
        "revision": fingerprint(digests),
        "chat": False,
        "dtype": "float32",
        "window": None,
    }


def test_files_beside_the_model_and_how_it_is_run_change_nothing(tmp_path):
    backend = backend_of(save_tiny(tmp_path))
    stored = [released_identity(tmp_path)]
    assert backend.identity() == stored[0]
    for name in BESIDE:
        (tmp_path / name).write_text(name)
        stored.append(released_identity(tmp_path))
    later = replace(backend, batch_size=3, decoder="plain", dtype="float32")
    assert later.identity() == stored[0]
    assert all(map(later.is_same_model, stored))
    assert not replace(later, max_new_tokens=7).is_same_model(stored[-1])
    save_tiny(tmp_path, seed=1)
    assert not any(map(replace(backend).is_same_model, stored))


@pytest.mark.parametrize(
    "name", ["config.json", "generation_config.json", "tokenizer.json", "chat_template.jinja"]
)
def test_a_change_to_a_file_that_is_read_makes_another_model(tmp_path, name):
    before = backend_of(save_tiny(tmp_path)).identity()
    with (tmp_path / name).open("a") as file:
        file.write(" ")
    assert backend_of(tmp_path).identity() != before
    assert not backend_of(tmp_path).is_same_model(before)


def test_code_counts_where_the_configuration_names_some(tmp_path):
    save_tiny(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"auto_map": {"AutoModel": "own.M"}}))
    before = backend_of(tmp_path).identity()
    (tmp_path / "own.py").write_text("")
    assert backend_of(tmp_path).identity() != before


@pytest.mark.parametrize("share", [0, 0.5, 0.999])
@pytest.mark.parametrize("name", ["model.safetensors", "pytorch_model.bin", "tokenizer.json"])
def test_a_file_that_is_half_copied_is_named(tmp_path, name, share):
    save_tiny(tmp_path)
    torch.save(tiny_model().state_dict(), tmp_path / "pytorch_model.bin")
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: int(len(whole) * share)])
    with pytest.raises(ModelError, match=f"{name} is cut short"):
        backend_of(tmp_path).identity()


def test_weights_that_have_not_arrived_are_named(tmp_path):
    save_tiny(tmp_path)
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(ModelError, match="has no weights"):
        backend_of(tmp_path).identity()
    tiny_model().save_pretrained(tmp_path, max_shard_size="60KB")
    backend_of(tmp_path).identity()
    (last := max(tmp_path.glob("*.safetensors"))).unlink()
    with pytest.raises(ModelError, match=f"lacks {last.name}"):
        backend_of(tmp_path).identity()


@pytest.mark.parametrize("is_online", [False, True])
def test_a_hub_commit_that_touches_only_the_readme_is_the_same_model(
    tmp_path, monkeypatch, is_online
):
    name = f"someone/{'online' if is_online else 'offline'}"
    snapshots = tmp_path / "cache" / f"models--{name.replace('/', '--')}" / "snapshots"
    for commit in (OLD, NEW, RETRAINED):
        save_tiny(tmp_path / commit, seed=commit == RETRAINED)
        (tmp_path / commit / "README.md").write_text(commit)
        if commit == NEW or not is_online:
            shutil.copytree(tmp_path / commit, snapshots / commit)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)

    def listing(self, name, revision, **options):
        files = (tmp_path / revision).iterdir()
        return [
            RepoFile(path=f.name, size=1, oid=hashlib.sha1(f.read_bytes()).hexdigest())
            for f in files
        ]

    backend = backend_of(name, revision=NEW)
    identity = backend.identity()
    if is_online:
        monkeypatch.setattr(HfApi, "list_repo_tree", listing)
    assert identity["revision"] == NEW
    assert backend.is_same_model(identity | {"revision": OLD})
    assert not backend.is_same_model(identity | {"revision": RETRAINED})
    assert not backend.is_same_model(identity | {"revision": "d" * 40})
