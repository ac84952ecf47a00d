"""A checkpoint's tokenizer: transformers' own, or a copy of it that needs only `tokenizers`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from icl.backends.hf.lines import safe_cuts
from icl.backends.hf.loading.hub import Source, explained, silence_transformers
from icl.errors import ModelError

# A class that has its own version of one of these does something that a copy would not.
_PLAIN_METHODS = (
    *("__call__", "_encode_plus", "_switch_to_input_mode", "decode", "_decode"),
    *("apply_chat_template", "get_chat_template"),
)
_TRIAL = " Question:  Où est l'été ?\n\nAnswer: 3.14, 東京 🙂\r\n"


@dataclass(frozen=True)
class TokenizerFacts:
    name: str
    specials: list[str]  # the spellings of all special tokens
    named_specials: dict[str, Any]  # those that a chat template knows by name
    bos: int | None
    eos: int | None
    sep: int | None
    longest: int  # in tokens
    template: str | dict[str, str] | None
    cuts: str | None  # see lines.py


class Tokenizer(ABC):
    facts: TokenizerFacts

    @abstractmethod
    def encode(self, texts: list[str], reads_specials: bool) -> list[list[int]]:
        """With no token added. A special token's spelling is only text, unless it is read."""

    @abstractmethod
    def encode_marked(self, text: str) -> list[int]:
        """With the tokens that it puts around every text."""

    @abstractmethod
    def decode(self, ids: Sequence[int]) -> str: ...

    @property
    @abstractmethod
    def renderer(self) -> Any:
        """A tokenizer of transformers with this one's chat template."""


class OriginalTokenizer(Tokenizer):
    def __init__(self, original: Any) -> None:
        self._original, cuts = original, safe_cuts(original)
        self.facts = TokenizerFacts(
            name=original.name_or_path,
            specials=[t.content for t in original.added_tokens_decoder.values() if t.special],
            named_specials=dict(original.special_tokens_map),
            bos=original.bos_token_id,
            eos=original.eos_token_id,
            sep=original.sep_token_id,
            longest=original.model_max_length,
            template=original.chat_template,
            cuts=cuts.pattern if cuts else None,
        )

    def encode(self, texts: list[str], reads_specials: bool) -> list[list[int]]:
        encoding = self._original(
            texts,
            add_special_tokens=False,
            split_special_tokens=not reads_specials,
            return_attention_mask=False,
        )
        return list(encoding["input_ids"])

    def encode_marked(self, text: str) -> list[int]:
        return list(self._original(text)["input_ids"])

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._original.decode(list(ids), clean_up_tokenization_spaces=False))

    @property
    def renderer(self) -> Any:
        return self._original

    def definition(self) -> str | None:
        """The JSON from which a copy is made; None if no copy would be the same.

        It is not the checkpoint's tokenizer.json, which transformers amends as it loads.
        """
        from transformers import PreTrainedTokenizerFast as Plain

        kind = type(self._original)
        if any(getattr(kind, name, None) != getattr(Plain, name, None) for name in _PLAIN_METHODS):
            return None
        expected = _trial(self)  # a call also turns off any padding and truncation in the file
        try:
            definition = str(self._original.backend_tokenizer.to_str())
            return (
                definition if _trial(CopiedTokenizer(definition, self.facts)) == expected else None
            )
        except Exception:  # `tokenizers` raises no narrower kind, as for a step written in Python
            return None


class CopiedTokenizer(Tokenizer):
    def __init__(self, definition: str, facts: TokenizerFacts) -> None:
        import tokenizers

        self._engine, self.facts = tokenizers.Tokenizer.from_str(definition), facts

    def encode(self, texts: list[str], reads_specials: bool) -> list[list[int]]:
        self._engine.encode_special_tokens = not reads_specials
        return [each.ids for each in self._engine.encode_batch(texts, add_special_tokens=False)]

    def encode_marked(self, text: str) -> list[int]:
        return list(self._engine.encode(text).ids)

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._engine.decode(list(ids), skip_special_tokens=False))

    @cached_property
    def renderer(self) -> Any:
        """A template reads no vocabulary, so this has none."""
        import tokenizers
        from transformers import PreTrainedTokenizerFast

        silence_transformers()
        return PreTrainedTokenizerFast(
            tokenizer_object=tokenizers.Tokenizer(tokenizers.models.BPE()),
            chat_template=self.facts.template,
            **self.facts.named_specials,
        )


def _trial(tokenizer: Tokenizer) -> list[object]:
    texts = [
        _TRIAL,
        _TRIAL.join(tokenizer.facts.specials[:50]),
        " x ".join(tokenizer.facts.specials),
    ]
    encoded = [*tokenizer.encode(texts, False), *tokenizer.encode(texts, True)]
    return [*encoded, tokenizer.encode_marked(_TRIAL), *map(tokenizer.decode, encoded)]


def load_original(source: Source, trust_remote_code: bool) -> OriginalTokenizer:
    from transformers import AutoTokenizer

    silence_transformers()
    advice = "Set model.tokenizer to the folder or hub name of its tokenizer."
    if not source.has_tokenizer():
        raise ModelError(f"{source.name} has no tokenizer. {advice}")
    with explained(source.name):
        tokenizer = AutoTokenizer.from_pretrained(
            source.name,
            revision=source.revision,
            trust_remote_code=trust_remote_code,
            mistral_format=False,  # mistral-common's tokenizer has no template or added tokens
        )
    # Where the vocabulary's file is missing, transformers makes one of special tokens alone.
    if len(tokenizer) <= len(tokenizer.added_tokens_decoder) + 1:
        raise ModelError(f"The tokenizer of {source.name} has no vocabulary. {advice}")
    return OriginalTokenizer(tokenizer)
