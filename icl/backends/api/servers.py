"""One profile for each kind of server, and which model a server answers with."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import PurePosixPath
from typing import Self

from pydantic import BaseModel, ValidationError

from icl.backends.api.access import Access
from icl.backends.api.dialects import ALL_TOKENS, Body, Dialect, OllamaDialect, TransformersDialect
from icl.backends.api.faults import Fault, Sign
from icl.backends.api.replies import Layout, read_or_empty

# A server fills in what a request leaves out, from its own defaults or the checkpoint's. Penalties
# can change the likeliest token even at temperature 0, so each is sent with a value that is off.
_NO_PENALTY = {"frequency_penalty": 0, "presence_penalty": 0}
# These change only samples. vLLM and SGLang take their defaults from the checkpoint.
_NO_FILTER: Body = {"top_p": 1, "top_k": -1, "min_p": 0}
_IN_THE_TEMPLATE = "+model.extra.chat_template_kwargs.enable_thinking=false"


@dataclass(frozen=True)
class Served:
    """A model as its server describes it. As a string, it is a completion's `served_by`."""

    name: str
    weights: str = ""  # their size, digest, quantisation or provider
    path: str = ""  # where the server loaded them from

    def __str__(self) -> str:
        weights = f" [{self.weights}]" if self.weights else ""
        path = f" [at {self.path}]" if self.path else ""
        return self.name + weights + path

    @classmethod
    def parse(cls, served_by: str) -> Self:
        rest, _, path = served_by.partition(" [at ")
        name, _, weights = rest.partition(" [")
        return cls(name, weights.removesuffix("]"), path.removesuffix("]"))

    @property
    def is_bare(self) -> bool:
        return not (self.weights or self.path)


class _Meta(BaseModel):
    n_params: int
    size: int


class _Card(BaseModel):
    id: str
    owned_by: str | None = None
    root: str | None = None  # vLLM and SGLang
    meta: object = None  # llama.cpp
    supported_parameters: object = None  # OpenRouter
    status: object = None  # transformers serve
    type: str | None = None  # this and the next two are LM Studio's
    state: str | None = None
    quantization: str | None = None


class _Listing(BaseModel):
    data: list[_Card] = []


class _Properties(BaseModel, protected_namespaces=()):
    model_path: str = ""


class _Health(BaseModel):
    status: str = ""


class _Tag(BaseModel):
    name: str
    digest: str


class _Tags(BaseModel):
    models: list[_Tag] = []


@dataclass
class Look:
    """What a server says of itself and of the model `name`. Pages are fetched as needed."""

    access: Access
    name: str
    get: Callable[[str], str]  # from a URL to its page, which is empty if the server has none

    @cached_property
    def listing(self) -> _Listing:
        return read_or_empty(_Listing, self.get(f"{self.access.url}/models"))

    @property
    def cards(self) -> list[_Card]:
        return self.listing.data

    @property
    def named(self) -> _Card | None:
        return next((card for card in self.cards if card.id == self.name), None)

    @property
    def named_or_only(self) -> _Card | None:
        return self.named or (self.cards[0] if len(self.cards) == 1 else None)

    def own_page(self, layout: type[Layout], path: str) -> Layout:
        return read_or_empty(layout, self.get(self.access.root + path))


@dataclass(frozen=True, kw_only=True)
class Server:
    """A kind of server. It is pickled with a backend, so its functions may not be lambdas."""

    is_known: bool = True  # else it may be a gateway to any other kind

    # How to know it. Any one of the first three is enough.
    domain: str | None = None
    owner: str | None = None  # the `owned_by` in its list of models
    find_mark: Callable[[Look], object] | None = None  # anything else that only this kind shows
    find_served: Callable[[Look], Served | None] | None = None  # the model that will answer

    # What to send.
    dialect: Dialect = field(default_factory=Dialect)
    neutral: Body = field(default_factory=lambda: _NO_PENALTY | {"repetition_penalty": 1})
    unfiltered: Body = field(default_factory=dict)  # so that a sample can be any token
    chat_limit: str = "max_completion_tokens"  # its name for the token limit in a chat
    chat_parameters: Body = field(default_factory=dict)
    thinking_switch: str | None = None  # an override to suggest, beside `reasoning_effort`
    echoes: bool | None = None  # a prompt's log-probabilities; None if it has to be tried
    routes: bool = False  # it hands each request to one of several providers

    # How to read its replies and its faults.
    signs: tuple[Sign, ...] = ()
    ends_at_context: bool = False  # and reports that as it does the token limit
    hides_thinking: bool = False
    refuses_other_names: bool = False  # than those of the models that it serves
    may_repeat_name: bool = True  # a reply may give the name that was asked for, whatever answered
    may_swap_model: bool = False  # a reply under another name is then from another model
    penalised_old_answers: bool = False  # an early release left its default penalty on

    def is_seen_in(self, look: Look) -> bool:
        if self.domain and look.access.is_at(self.domain):
            return True
        if self.owner and look.cards and look.cards[0].owned_by == self.owner:
            return True
        return bool(self.find_mark and self.find_mark(look))


def _lists_parameters(look: Look) -> bool:
    cards = [look.named] if look.named else look.cards
    return any(isinstance(card.supported_parameters, list) for card in cards)


def _lists_downloads(look: Look) -> bool:
    """transformers serve signs each card with its model's owner, and a new machine has none."""
    if "data" in look.listing.model_fields_set and not look.cards:
        return look.own_page(_Health, "/health").status == "ok"
    return any(
        isinstance(card.status, dict) and card.owned_by in ("local", card.id.rpartition("/")[0])
        for card in look.cards
    )


def _vllm_model(look: Look) -> Served | None:
    return Served(card.id, path=card.root or "") if (card := look.named) else None


def _sglang_model(look: Look) -> Served | None:
    return Served(card.id, path=card.root or "") if (card := look.named_or_only) else None


def _llama_cpp_model(look: Look) -> Served | None:
    if not (card := look.named_or_only):
        return None
    path = look.own_page(_Properties, "/props").model_path if len(look.cards) == 1 else ""
    try:
        meta = _Meta.model_validate(card.meta)
    except ValidationError:
        return Served(card.id, path=path)
    return Served(card.id, f"{meta.n_params} parameters, {meta.size} bytes", path)


def _lm_studio_model(look: Look) -> Served | None:
    """LM Studio loads a model that it knows. For any other name, the one that is loaded answers."""
    name, cards = look.name, look.own_page(_Listing, "/api/v0/models").data or look.cards
    known = sorted((c for c in cards if is_same_name(c.id, name)), key=lambda c: c.id != name)
    loaded = [c for c in cards if c.state != "not-loaded" and "embedding" not in (c.type or c.id)]
    card = known[0] if known else loaded[0] if len(loaded) == 1 else None
    return Served(card.id, card.quantization or "") if card else None


def _ollama_model(look: Look) -> Served | None:
    """Ollama does not sign its listing, but its names end in a tag, and its own API has digests."""
    tagged = (look.name if ":" in look.name.rpartition("/")[2] else f"{look.name}:latest").lower()
    if not any(card.id.lower() == tagged for card in look.cards):
        return None
    for tag in look.own_page(_Tags, "/api/tags").models:
        if tag.name.lower() == tagged and tag.digest:
            return Served(tag.name, f"digest {tag.digest[:12]}")
    return None


def _only_model_if_other(look: Look) -> Served | None:
    card = None if look.named else look.named_or_only
    return Served(card.id) if card and "*" not in card.id else None  # a proxy may list a wildcard


# The first that is seen counts.
SERVERS = {
    "OpenAI": Server(
        domain="api.openai.com",
        neutral={},
        chat_parameters={"reasoning_effort": "none"},  # else reasoning takes the whole budget
        echoes=False,
        hides_thinking=True,
    ),
    "OpenRouter": Server(
        domain="openrouter.ai",
        find_mark=_lists_parameters,
        thinking_switch="+model.extra.reasoning.effort=none",
        routes=True,
        signs=(
            (Fault.TRANSIENT, (402,), r"in_flight_budget"),
            (Fault.QUOTA, (403,), r"(budget|key) limit exceeded"),
            (Fault.PARAMETERS, (404,), r"no endpoints found that.*parameters"),
        ),
    ),
    "vLLM": Server(
        owner="vllm",
        find_served=_vllm_model,
        unfiltered=_NO_FILTER,
        thinking_switch=_IN_THE_TEMPLATE,
        echoes=True,
        refuses_other_names=True,
        penalised_old_answers=True,
    ),
    "SGLang": Server(
        owner="sglang",
        find_served=_sglang_model,
        unfiltered=_NO_FILTER,
        thinking_switch=_IN_THE_TEMPLATE,
        echoes=True,
    ),
    "llama.cpp": Server(
        owner="llamacpp",
        find_served=_llama_cpp_model,
        neutral=_NO_PENALTY
        | {"repeat_penalty": 1, "dry_multiplier": 0, "xtc_probability": 0, "typical_p": 1},
        unfiltered=_NO_FILTER | {"top_k": 0},
        thinking_switch=_IN_THE_TEMPLATE,
        echoes=False,
        signs=((Fault.CROWDED, (500,), r"context size has been exceeded"),),
        ends_at_context=True,
        may_swap_model=True,
    ),
    "LM Studio": Server(
        owner="organization_owner",
        find_served=_lm_studio_model,
        neutral=_NO_PENALTY | {"repeat_penalty": 1},
        chat_limit="max_tokens",
        echoes=False,
        ends_at_context=True,
        may_repeat_name=False,
        may_swap_model=True,
    ),
    "Ollama": Server(
        find_mark=_ollama_model,
        find_served=_ollama_model,
        dialect=OllamaDialect(),
        neutral=_NO_PENALTY | {"repeat_penalty": 1, "typical_p": 1},
        unfiltered=_NO_FILTER | {"top_k": ALL_TOKENS},
        chat_limit="max_tokens",
        echoes=False,
        ends_at_context=True,
        refuses_other_names=True,
        penalised_old_answers=True,
    ),
    # It loads the model that is asked for, whatever it lists.
    "transformers serve": Server(
        find_mark=_lists_downloads,
        dialect=TransformersDialect(),
        neutral={"frequency_penalty": 0},  # it makes its repetition penalty from this one
        unfiltered={"top_p": 1},
        thinking_switch=_IN_THE_TEMPLATE,
        echoes=False,
    ),
}
_UNKNOWN = Server(is_known=False, find_served=_only_model_if_other)


def fault_signs() -> list[Sign]:
    """Those of every kind, since a gateway passes on the words of the server behind it."""
    return [sign for server in SERVERS.values() for sign in server.signs]


@dataclass(frozen=True)
class Host:
    """What a server does when it is asked for the model named `asked`."""

    server: Server
    asked: str
    served: Served | None = None  # None if the server does not say
    parameters: frozenset[str] = frozenset()  # those that a router lists for the model

    def serves_other_than(self, served_by: str | None, has_moved: bool = False) -> bool:
        """Whether answers with this `served_by` are provably from another model than today's."""
        if not (served_by and self.served):
            return False
        then, now = Served.parse(served_by), self.served
        if then.weights and now.weights and then.weights != now.weights:
            return True
        if then.path and now.path and not has_moved:  # another machine has other paths
            return not _may_be_one_file(then.path, now.path)
        if self.server.refuses_other_names:
            return False  # so two names are two aliases
        is_repeated = then.is_bare and then.name.startswith(self.asked)
        if is_repeated and self.server.may_repeat_name:
            return False  # the name that it was sent proves nothing
        return not is_same_name(then.name, now.name)


def identify(access: Access, name: str, get: Callable[[str], str]) -> Host:
    """Ask the server what it is. Every page that is read lies on the server's own host."""
    look = Look(access, name, cache(get))
    server = next((each for each in SERVERS.values() if each.is_seen_in(look)), _UNKNOWN)
    served = server.find_served(look) if server.find_served else None
    listed = look.named.supported_parameters if server.routes and look.named else None
    parameters = map(str, listed) if isinstance(listed, list) else ()
    return Host(server, name, served, frozenset(parameters))


def is_same_name(first: str, second: str) -> bool:
    """Folders do not count, nor do LM Studio's suffixes for an instance (:2) or a variant (@q4)."""
    names = (re.sub(r"^.*[/\\]|:\d+$|@.*", "", name).lower() for name in (first, second))
    return len(set(names)) == 1


def _may_be_one_file(first: str, second: str) -> bool:
    """A server reports its path as it was typed, so one may be the other's relative form."""
    shorter, longer = sorted((PurePosixPath(first).parts, PurePosixPath(second).parts), key=len)
    return longer[len(longer) - len(shorter) :] == shorter
