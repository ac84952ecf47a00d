"""Which server is asked and with which key, and how that key is kept out of everything else."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import quote, quote_plus, urlsplit

from icl.credentials import hidden, placeholders
from icl.errors import ModelError, require

OPENAI_URL, OPENAI_KEY_ENV = "https://api.openai.com/v1", "OPENAI_API_KEY"
HEADERS_ENV = "OPENAI_CUSTOM_HEADERS"
KEY_ADVICE = "Put the key in an environment variable, and give its name as model.api_key_env."

_HEADERS, _QUERY = "extra_headers", "extra_query"  # as the openai client names them
_NO_SECRET = "prompt_cache_key"
_SHORTEST_SECRET = 7  # below this a key is a placeholder, such as vLLM's "EMPTY"
_KEY_LIKE = re.compile(r"\bsk-[\w*-]{8,}")  # OpenAI quotes a wrong key partly masked


def headers_of_environment() -> dict[str, str]:
    """As the openai client reads them."""
    lines = (line.partition(":") for line in os.environ.get(HEADERS_ENV, "").split("\n"))
    return {name.strip(): value.strip() for name, colon, value in lines if colon}


@dataclass(frozen=True, repr=False)
class Access:
    """A server, the name of the variable with its key, and the user's `model.extra` for it.

    The address, the headers and the query may hold keys, so messages use `shown` and `quote`.
    """

    url: str
    named_key_env: str | None
    extra: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Either value may be a secret typed in the wrong place, so no message repeats it.
        require(
            not set(self.url) & set("@?#"),
            f"model.base_url (or OPENAI_BASE_URL) may hold no credentials or query. {KEY_ADVICE} "
            "For a query, use +model.extra.extra_query.NAME=VALUE.",
        )
        require(
            bool(re.fullmatch(r"https?://([\w.-]+|\[[\da-fA-F:.]+\])(:\d{1,5})?(/\S*)?", self.url)),
            "model.base_url (or OPENAI_BASE_URL) must look like http://127.0.0.1:8000/v1.",
        )
        name = self.named_key_env
        require(
            name is None or name in os.environ or bool(re.fullmatch(r"[A-Z_][A-Z\d_]*", name)),
            f"model.api_key_env takes a variable's name, such as MY_KEY. {KEY_ADVICE}",
        )

    def check_extra(self) -> None:
        """Called before anything is sent, not sooner, so that a stored study can still be read."""
        for part in (_HEADERS, _QUERY):
            given = self.extra.get(part) or {}
            require(
                isinstance(given, Mapping)
                and not any(isinstance(value, Mapping | list) for value in given.values()),
                f"model.extra.{part} takes plain values by name: +model.extra.{part}.NAME=VALUE.",
            )
        headers = self.headers.items()
        require(
            all(re.fullmatch(r"[\w-]+\n[ -~]*", f"{name}\n{v}", re.ASCII) for name, v in headers),
            f"model.extra.{_HEADERS} may hold only ASCII, with no line break, and no space in a "
            "name.",
        )
        for name, value in self.parameters.items():
            require(
                name == _NO_SECRET or not placeholders(value, name),
                f"model.extra.{name} holds a key, which would be sent in the body of each "
                f"request. {KEY_ADVICE} For another header, use "
                f"+model.extra.{_HEADERS}.NAME=VALUE.",
            )
        nested = self.extra.get("extra_body") or {}
        names = sorted(map(str, nested)) if isinstance(nested, Mapping) else ["NAME"]
        for name in names:
            require(
                name == "google",  # Gemini reads a field that is itself called extra_body
                f"model.extra is the request's body already. Write +model.extra.{name} in "
                f"place of +model.extra.extra_body.{name}, which a server would ignore.",
            )

    @property
    def parameters(self) -> dict[str, Any]:
        """The part of `extra` that goes in a request's body."""
        return {name: value for name, value in self.extra.items() if name not in (_HEADERS, _QUERY)}

    @property
    def headers(self) -> dict[str, str]:
        return _as_texts(self.extra.get(_HEADERS))

    @property
    def query(self) -> dict[str, str]:
        return _as_texts(self.extra.get(_QUERY))

    @cached_property
    def shown(self) -> str:
        return hidden(self.url, "base_url")

    @property
    def is_openai(self) -> bool:
        return self.is_at("api.openai.com")

    def is_at(self, domain: str) -> bool:
        parts = urlsplit(self.url)
        return parts.scheme == "https" and f".{parts.hostname}".endswith(f".{domain}")

    @property
    def root(self) -> str:
        """Where a server keeps the pages that are not OpenAI's."""
        return self.url.removesuffix("/v1")

    @property
    def key_env(self) -> str | None:
        """OpenAI's key goes to another server only if the user names its variable."""
        return self.named_key_env or (OPENAI_KEY_ENV if self.is_openai else None)

    @property
    def gets_openais_headers(self) -> bool:
        return self.is_openai or self.key_env == OPENAI_KEY_ENV

    def key(self) -> str | None:
        if self.key_env is None:
            return None
        key = os.environ.get(self.key_env, "").strip()
        if not re.fullmatch(r"[!-~]+", key):
            raise ModelError(
                f"{self.shown} needs a key, but the environment variable {self.key_env} is empty "
                "or holds no valid one. Export it, or set model.base_url to a server of your own."
            )
        return key

    def describe(self) -> str:
        """Which keys the server gets, by the names of their variables."""
        gets = [f"the key in {self.key_env}"] if self.key_env else []
        if self.gets_openais_headers and headers_of_environment():
            gets.append(f"the headers in {HEADERS_ENV}")
        for part, value in self._settings().items():
            for key, placeholder in placeholders(value, part).items():
                own = f"ICL_{placeholder[-8:].upper()}_KEY"
                names = [n for n, text in os.environ.items() if text.strip() == key and n != own]
                gets.append(f"{f'the key in {min(names)}' if names else 'a key'} through {part}")
        return f"{self.shown} gets {', '.join(gets) or 'no key'}."

    def exported_keys(self) -> list[str]:
        values = (os.environ.get(name or "", "").strip() for name in (self.key_env, OPENAI_KEY_ENV))
        return [value for value in values if len(value) >= _SHORTEST_SECRET]

    def hide(self, text: str) -> str:
        """The text without any key that the server may have been sent."""
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        return text

    def quote(self, text: str) -> str:
        """What a server said, on one short line and without a key."""
        return " ".join(_KEY_LIKE.sub("[key]", self.hide(text)).split())[:400]

    def _settings(self) -> dict[str, object]:
        return {
            "model.base_url": self.url,
            "model.extra.extra_headers": self.headers,
            "model.extra.extra_query": self.query,
        }

    @cached_property
    def _secrets(self) -> list[str]:
        """Also as they are spelled in an address and in JSON. One may hold another."""
        sent = self._settings() | {"headers": headers_of_environment()}
        keys = [*self.exported_keys(), *placeholders(sent)]
        spellings = {s for k in keys for s in (k, quote(k), quote_plus(k), k.replace("/", r"\/"))}
        return sorted(spellings, key=len, reverse=True)


def _as_texts(given: object) -> dict[str, str]:
    """Headers or a query. Anything but a mapping counts as empty, and `check_extra` refuses it."""
    pairs = given.items() if isinstance(given, Mapping) else ()
    texts = ((name, str(v).lower() if isinstance(v, bool) else v) for name, v in pairs)
    return {str(name): str(value).strip() for name, value in texts if value is not None}
