"""Which program is behind an address, and which model it answers with."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import PurePosixPath
from typing import Self, TypeVar

from pydantic import BaseModel, ValidationError

from icl.backends.api.access import Access

Get = Callable[[str], str]  # from a URL to its page, which is empty if the server has none


class Program(Enum):
    OPENAI = auto()
    VLLM = auto()
    SGLANG = auto()
    LLAMA_CPP = auto()
    OLLAMA = auto()
    LM_STUDIO = auto()
    OPENROUTER = auto()
    UNKNOWN = auto()


_BY_OWNER = {
    "vllm": Program.VLLM,
    "sglang": Program.SGLANG,
    "llamacpp": Program.LLAMA_CPP,
    "organization_owner": Program.LM_STUDIO,
}


@dataclass(frozen=True)
class Served:
    """A model as its server describes it. As a string, it is a completion's `served_by`."""

    name: str
    weights: str = ""  # their size, digest, quantisation or provider
    path: str = ""  # where the server loaded them from

    def __str__(self) -> str:
        weights, path = (self.weights and f" [{self.weights}]"), self.path and f" [at {self.path}]"
        return self.name + weights + path

    @classmethod
    def parse(cls, served_by: str) -> Self:
        rest, _, path = served_by.partition(" [at ")
        name, _, weights = rest.partition(" [")
        return cls(name, weights.removesuffix("]"), path.removesuffix("]"))

    @property
    def is_bare(self) -> bool:
        return not (self.weights or self.path)


@dataclass(frozen=True)
class Host:
    """What a server does when it is asked for the model named `asked`."""

    program: Program
    asked: str
    served: Served | None = None  # None if the server does not say
    parameters: frozenset[str] = frozenset()  # those that OpenRouter lists for the model

    def serves_other_than(self, served_by: str | None, has_moved: bool = False) -> bool:
        """Whether answers with this `served_by` are provably from another model than today's."""
        if not (served_by and self.served):
            return False
        then, now = Served.parse(served_by), self.served
        if then.weights and now.weights and then.weights != now.weights:
            return True
        if then.path and now.path and not has_moved:  # another machine has other paths
            return not _may_be_one_file(then.path, now.path)
        if self.program in (Program.VLLM, Program.OLLAMA):
            return False  # they refuse a wrong name, so two names are two aliases
        # Many servers only repeat the name that they were sent, which proves nothing.
        is_repeated = then.is_bare and then.name.startswith(self.asked)
        if is_repeated and self.program is not Program.LM_STUDIO:
            return False
        return not is_same_name(then.name, now.name)


def is_same_name(first: str, second: str) -> bool:
    """Folders do not count, nor do LM Studio's suffixes for an instance (:2) or a variant (@q4)."""
    names = (re.sub(r"^.*[/\\]|:\d+$|@.*", "", name).lower() for name in (first, second))
    return len(set(names)) == 1


def _may_be_one_file(first: str, second: str) -> bool:
    """A server reports its path as it was typed, so one may be the other's relative form."""
    shorter, longer = sorted((PurePosixPath(first).parts, PurePosixPath(second).parts), key=len)
    return longer[len(longer) - len(shorter) :] == shorter


class _Meta(BaseModel):
    n_params: int
    size: int


class _Card(BaseModel):
    id: str
    owned_by: str | None = None
    root: str | None = None  # vLLM and SGLang
    meta: object = None  # llama.cpp
    supported_parameters: object = None  # OpenRouter
    type: str | None = None  # this and the next two are LM Studio's
    state: str | None = None
    quantization: str | None = None


class _Listing(BaseModel):
    data: list[_Card] = []


class _Properties(BaseModel, protected_namespaces=()):
    model_path: str = ""


class _Tag(BaseModel):
    name: str
    digest: str


class _Tags(BaseModel):
    models: list[_Tag] = []


_Page = TypeVar("_Page", bound=BaseModel)


def identify(access: Access, name: str, get: Get) -> Host:
    """Ask the server what it is. Every page that is read lies on the server's own host."""
    if access.is_openai:
        return Host(Program.OPENAI, name)
    cards = _read(_Listing, get(f"{access.url}/models")).data
    program = _BY_OWNER.get(cards[0].owned_by or "", Program.UNKNOWN) if cards else Program.UNKNOWN
    named = next((card for card in cards if card.id == name), None)
    listed = [each.supported_parameters for each in ([named] if named else cards)]
    if access.is_at("openrouter.ai") or any(isinstance(each, list) for each in listed):
        taken = named and named.supported_parameters
        names = map(str, taken) if isinstance(taken, list) else ()
        return Host(Program.OPENROUTER, name, parameters=frozenset(names))
    card = named or (cards[0] if len(cards) == 1 else None)
    served = None
    if program is Program.LM_STUDIO:
        served = _loaded(name, _read(_Listing, get(f"{access.root}/api/v0/models")).data or cards)
    elif program is Program.LLAMA_CPP and card:
        properties = _read(_Properties, get(f"{access.root}/props") if len(cards) == 1 else "")
        served = Served(card.id, _size(card), properties.model_path)
    elif card and (program is Program.SGLANG or (program is Program.VLLM and named)):
        served = Served(card.id, path=card.root or "")
    elif program is Program.UNKNOWN:
        if tag := _ollama_tag(name, cards, lambda: get(f"{access.root}/api/tags")):
            return Host(Program.OLLAMA, name, Served(tag.name, f"digest {tag.digest[:12]}"))
        if card and not named and "*" not in card.id:  # a proxy may list a wildcard
            served = Served(card.id)
    return Host(program, name, served)


def _size(card: _Card) -> str:
    try:
        meta = _Meta.model_validate(card.meta)
    except ValidationError:
        return ""
    return f"{meta.n_params} parameters, {meta.size} bytes"


def _loaded(name: str, cards: list[_Card]) -> Served | None:
    """LM Studio loads a model that it knows. For any other name, the one that is loaded answers."""
    known = sorted((c for c in cards if is_same_name(c.id, name)), key=lambda c: c.id != name)
    loaded = [c for c in cards if c.state != "not-loaded" and "embedding" not in (c.type or c.id)]
    card = known[0] if known else loaded[0] if len(loaded) == 1 else None
    return Served(card.id, card.quantization or "") if card else None


def _ollama_tag(name: str, cards: list[_Card], get_tags: Callable[[], str]) -> _Tag | None:
    """Ollama does not sign its listing, but its names end in a tag, and its own API has digests."""
    tagged = (name if ":" in name.rpartition("/")[2] else f"{name}:latest").lower()
    if not any(card.id.lower() == tagged for card in cards):
        return None
    tags = _read(_Tags, get_tags()).models
    return next((tag for tag in tags if tag.name.lower() == tagged and tag.digest), None)


def _read(page: type[_Page], text: str) -> _Page:
    """A page in another layout says nothing."""
    try:
        return page.model_validate_json(text)
    except ValidationError:
        return page()
