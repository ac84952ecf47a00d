"""What planning needs of a checkpoint, without the seconds that transformers takes to import.

transformers reads a configuration and a tokenizer once, and what it finds is kept. It imports torch
wherever it finds it, so that first reading is left to a process from which torch is hidden.
"""

import json
import os
import subprocess
import sys
from dataclasses import asdict, dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

from icl.backends.hf import families
from icl.backends.hf.loading.hub import Source, load_config
from icl.backends.hf.loading.kept import keep, recall
from icl.backends.hf.loading.tokenizer import (
    CopiedTokenizer,
    Tokenizer,
    TokenizerFacts,
    load_original,
)
from icl.backends.hf.sizes import Sizes, sizes_of
from icl.hashing import fingerprint

_MODEL, _TOKENIZER, _DEFINITION = "models", "tokenizers", "vocabularies"
_OPTIONAL_FILES = (
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    "chat_template.jinja",
)
_DESCRIBING_CODE = (
    *("families.py", "lines.py", "sizes.py"),
    *("loading/descriptions.py", "loading/tokenizer.py"),
)


@dataclass(frozen=True)
class ModelFacts:
    is_seq2seq: bool
    longest_input: int | None
    stored_dtype: str
    tree_obstacle: str | None
    rope_switch: int | None
    is_quantized: bool
    is_tied: bool  # its embeddings and its head are one tensor
    sizes: Sizes


@cache
def describe_ahead(weights: Source | None, tokenizer: Source, trust_remote_code: bool) -> None:
    """If this fails, the functions below read for themselves, and report the cause."""
    if trust_remote_code or "torch" in sys.modules:
        return
    wanted = {_MODEL: weights, _TOKENIZER: tokenizer}
    if unknown := {k: s for k, s in wanted.items() if s and recall(k, _key(s)) is None}:
        command = [sys.executable, "-P", "-m", __name__, json.dumps(unknown)]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True)


@cache
def model_facts(source: Source, trust_remote_code: bool) -> ModelFacts:
    """Code of the model's own may come from another repository and change, so nothing is kept."""
    if not trust_remote_code and (text := recall(_MODEL, _key(source))):
        fields = json.loads(text)
        return ModelFacts(**fields | {"sizes": Sizes(*fields["sizes"])})
    config = load_config(source, trust_remote_code)
    parts = (config, config.get_text_config())
    facts = ModelFacts(
        is_seq2seq=bool(config.is_encoder_decoder),
        longest_input=families.longest_input(config),
        stored_dtype=families.stored_dtype(config),
        tree_obstacle=families.tree_obstacle(config),
        rope_switch=families.rope_switch(config),
        is_quantized=any(getattr(part, "quantization_config", None) for part in parts),
        is_tied=any(getattr(part, "tie_word_embeddings", False) for part in parts),
        sizes=sizes_of(config),
    )
    if not trust_remote_code:
        keep(_MODEL, _key(source), json.dumps(asdict(facts)))
    return facts


def open_tokenizer(source: Source, trust_remote_code: bool) -> Tokenizer:
    if trust_remote_code:
        return load_original(source, True)
    if text := recall(_TOKENIZER, _key(source)):
        facts, name = json.loads(text)
        if name is None:
            return load_original(source, False)
        if definition := recall(_DEFINITION, name):
            return CopiedTokenizer(definition, TokenizerFacts(**facts))
    # Without the hub, transformers leaves out in silence what has not been downloaded.
    is_whole = _is_offline() or source.has_all(_OPTIONAL_FILES)
    original = load_original(source, False)
    if not is_whole:
        return original
    definition = original.definition()
    name = definition and fingerprint(definition)  # a run's checkpoints then share one copy
    if definition:
        keep(_DEFINITION, name, definition)
    keep(_TOKENIZER, _key(source), json.dumps([asdict(original.facts), name]))
    return original


def _key(source: Source) -> object:
    """What is read offline holds only for the files that were at hand."""
    from huggingface_hub import try_to_load_from_cache

    names = _OPTIONAL_FILES if _is_offline() and not source.folder else ()
    found = (try_to_load_from_cache(source.name, name, revision=source.revision) for name in names)
    return source, _readers(), [isinstance(path, str) for path in found]


def _is_offline() -> bool:
    from huggingface_hub import constants

    return constants.HF_HUB_OFFLINE


@cache
def _readers() -> str:
    """Another version of the libraries, or of our code, may read the same files otherwise."""
    folder = Path(families.__file__).parent
    code = [(folder / name).read_text("utf-8") for name in _DESCRIBING_CODE]
    return fingerprint(code, metadata.version("transformers"), metadata.version("tokenizers"))


def _describe(sources: dict[str, list[str]]) -> None:
    sys.modules["torch"] = None  # type: ignore[assignment]
    for kind, read in ((_TOKENIZER, open_tokenizer), (_MODEL, model_facts)):
        if kind in sources:
            read(Source(*sources[kind]), False)


if __name__ == "__main__":
    _describe(json.loads(sys.argv[1]))
