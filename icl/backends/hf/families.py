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


def positions_depend_on_length(config: Any) -> bool:
    rope = str(getattr(config.get_text_config(), "rope_parameters", None))
    return "dynamic" in rope or "longrope" in rope


def tree_obstacle(config: Any) -> str | None:
    """What rules the tree out, as far as the configuration shows."""
    kinds = set(getattr(config.get_text_config(), "layer_types", None) or ())
    obstacles = {
        "an encoder": config.is_encoder_decoder,
        "recurrent or chunked layers": kinds - {"full_attention", "sliding_attention"},
        "positions that change with the prompt's length": positions_depend_on_length(config),
    }
    return next((name for name, holds in obstacles.items() if holds), None)
