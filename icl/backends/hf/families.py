"""What a model's configuration says about how it can be run."""

from typing import Any

_WINDOW_KEYS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")


def longest_input(config: Any) -> int | None:
    text = config.get_text_config()
    return next((size for key in _WINDOW_KEYS if (size := getattr(text, key, None))), None)


def stored_dtype(config: Any) -> str:
    """A nested text model may state its own precision, or leave that to the outer config."""
    return str(config.get_text_config().dtype or config.dtype or "float32").removeprefix("torch.")


def sliding_windows(config: Any) -> list[int | None]:
    """The window of each layer; None where it attends to the whole prompt."""
    text = config.get_text_config()
    window = getattr(text, "sliding_window", None) or None
    kinds = getattr(text, "layer_types", None) or ["sliding_attention"] * text.num_hidden_layers
    return [window if kind == "sliding_attention" else None for kind in kinds]


def chunk_sizes(config: Any) -> list[int | None]:
    """For each layer of Llama 4, the chunks that attention stays within. Empty for others."""
    text = config.get_text_config()
    kinds = text.layer_types if text.model_type == "llama4_text" else ()
    return [text.attention_chunk_size if kind == "chunked_attention" else None for kind in kinds]


def rope_switch(config: Any) -> int | None:
    """The longest input that gets LongRoPE's short factors. It shares no keys with a longer one.

    Dynamic RoPE needs no such care: it changes only beyond `longest_input`, which is refused.
    """
    return min(_rope_switches(config), default=None)


def _rope_switches(config: Any) -> set[int]:
    rope = getattr(config.get_text_config(), "rope_parameters", None) or {}
    kinds = [each for each in (rope, *rope.values()) if isinstance(each, dict)]  # may be by layer
    long = (each for each in kinds if each.get("rope_type") == "longrope")
    return {int(each["original_max_position_embeddings"]) for each in long}


def positions_depend_on_length(config: Any) -> bool:
    rope = str(getattr(config.get_text_config(), "rope_parameters", None))
    return "dynamic" in rope or "longrope" in rope


def tree_obstacle(config: Any) -> str | None:
    """What rules the tree out, as far as the configuration shows."""
    kinds = set(getattr(config.get_text_config(), "layer_types", None) or ())
    if chunk_sizes(config):
        kinds.discard("chunked_attention")
    obstacles = {
        "an encoder": config.is_encoder_decoder,
        "recurrent or chunked layers": kinds - {"full_attention", "sliding_attention"},
        "positions that change at several lengths": len(_rope_switches(config)) > 1,
    }
    return next((name for name, holds in obstacles.items() if holds), None)
