"""A model's weights: reading every one from the checkpoint."""

import copy
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers

from icl.backends.hf.devices import is_out_of_memory
from icl.backends.hf.loading import folders
from icl.backends.hf.loading.checkpoint import Checkpoint
from icl.backends.hf.loading.descriptions import model_facts
from icl.backends.hf.loading.hub import Source, explained, load_config
from icl.errors import ModelError, import_extra

# peft decides anew for each input how these act, as it does for activated LoRA.
_STEERED = ("XLORA", "POLY", "ADAPTION_PROMPT")


def read_model(
    checkpoint: Checkpoint, dtype: str, device_map: str | None, trust_remote_code: bool
) -> Any:
    source = checkpoint.weights
    config = copy.deepcopy(load_config(source, trust_remote_code))
    # Of transformers' kernels for every device, only the eager one soft-caps attention.
    is_capped = getattr(config.get_text_config(), "attn_logit_softcapping", None)
    with explained(source.name), _without_adapter(checkpoint) as path:
        model, report = _auto_class(config).from_pretrained(
            path,
            config=config,
            revision=source.revision,
            dtype=getattr(torch, dtype),
            device_map=device_map,
            trust_remote_code=trust_remote_code,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # they are reported below
            **({"attn_implementation": "eager"} if is_capped else {}),
            key_mapping=dict.fromkeys(folders.WRAPPERS, ""),
        )
    unfilled = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
    _require_filled(source, unfilled, report["unexpected_keys"])
    if stray := [key for key in report["unexpected_keys"] if "lora_" in key]:
        raise ModelError(
            f"{source.name} holds an adapter's weights ({min(stray)}), which would be ignored. "
            "Save the adapter with peft's save_pretrained, or merge it first."
        )
    if checkpoint.adapter:
        merge = checkpoint.can_merge(model_facts(source, trust_remote_code), dtype)
        model = _with_adapter(model, checkpoint.adapter, merge)
    return model.eval()


def _auto_class(config: Any) -> Any:
    if config.is_encoder_decoder:
        return transformers.AutoModelForSeq2SeqLM
    is_causal = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    if not is_causal and type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        return transformers.AutoModelForImageTextToText  # its text model is nested, as in Mistral 3
    return transformers.AutoModelForCausalLM


@contextmanager
def _without_adapter(checkpoint: Checkpoint) -> Iterator[str]:
    """Where the weights can be read alone.

    transformers would load an adapter that lies beside them, and then report on the adapter only.
    """
    if checkpoint.adapter != checkpoint.weights:
        yield checkpoint.weights.name
        return
    with tempfile.TemporaryDirectory() as links:
        for path in folders.deciding_files(Path(checkpoint.weights.name)):
            if not path.name.startswith("adapter_"):
                Path(links, path.name).symlink_to(path.resolve())
        yield links


def _with_adapter(model: Any, adapter: Source, merge: bool) -> Any:
    """Merged, the model runs as fast as its base. Else the adapter's layers run beside those."""
    peft = import_extra("peft", "peft", f"The adapter {adapter.name}")
    with explained(adapter.name):
        config = peft.PeftConfig.from_pretrained(adapter.name, revision=adapter.revision)
        if config.is_prompt_learning:
            raise ValueError(f"its method, {config.peft_type.value}, changes no weights")
        if config.peft_type in _STEERED or getattr(config, "alora_invocation_tokens", None):
            raise ValueError("its method needs peft's own forward pass, which icl does not use")
        config.base_model_name_or_path, config.inference_mode = model.name_or_path, False
        adapted = peft.get_peft_model(model, config)
        learned = {name for name, weight in adapted.named_parameters() if weight.requires_grad}
        saved = peft.load_peft_weights(adapter.name, device="cpu", revision=adapter.revision)
        saved = {folders.WRAPPER.sub("", key): value for key, value in saved.items()}
        try:
            report = peft.set_peft_model_state_dict(adapted, saved)
            _require_filled(
                adapter, learned.intersection(report.missing_keys), report.unexpected_keys
            )
            if report.unexpected_keys:
                raise KeyError(min(report.unexpected_keys))
            model = adapted.merge_and_unload() if merge else adapted.get_base_model()
            return model.requires_grad_(False)
        except (RuntimeError, KeyError) as error:
            if is_out_of_memory(error):
                raise
            raise ValueError(f"it does not fit its base model ({str(error)[:300]})") from error


def _require_filled(source: Source, unfilled: Collection[str], unused: Collection[str]) -> None:
    if unfilled:
        instead = f" It has {len(unused)} others, such as {min(unused)}." if unused else ""
        raise ModelError(
            f"{source.name} has no weights of the right name and shape for {len(unfilled)} of the "
            f"model's parameters, such as {min(unfilled)}, so they would be random.{instead} "
            "Save the whole language model with save_pretrained."
        )
