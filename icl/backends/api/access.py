"""Which server is asked and with which key, and how that key is kept out of everything else."""

import os
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from icl.errors import ModelError, require

OPENAI_URL, OPENAI_KEY_ENV = "https://api.openai.com/v1", "OPENAI_API_KEY"
KEY_ADVICE = "Put the key in an environment variable, and give its name as model.api_key_env."

_SHORTEST_SECRET = 7  # below this a key is a placeholder, such as vLLM's "EMPTY"
_KEY_LIKE = re.compile(r"\bsk-[\w*-]{8,}")  # OpenAI quotes a wrong key partly masked


@dataclass(frozen=True)
class Access:
    """A server, and the name of the variable with its key. The key itself is never stored."""

    url: str
    named_key_env: str | None

    def __post_init__(self) -> None:
        # Either value may be a secret typed in the wrong place, so no message repeats it.
        require(
            not set(self.url) & set("@?#"),
            f"model.base_url (or OPENAI_BASE_URL) may hold no credentials or query. {KEY_ADVICE}",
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

    @property
    def is_openai(self) -> bool:
        parts = urlsplit(self.url)
        return parts.scheme == "https" and f".{parts.hostname}".endswith(".api.openai.com")

    @property
    def root(self) -> str:
        """Where a server keeps the pages that are not OpenAI's."""
        return self.url.removesuffix("/v1")

    @property
    def key_env(self) -> str | None:
        """OpenAI's key goes to another server only if the user names its variable."""
        return self.named_key_env or (OPENAI_KEY_ENV if self.is_openai else None)

    def key(self) -> str | None:
        if self.key_env is None:
            return None
        key = os.environ.get(self.key_env, "").strip()
        if not re.fullmatch(r"[!-~]+", key):
            raise ModelError(
                f"{self.url} needs a key, but the environment variable {self.key_env} is empty or "
                "holds no valid one. Export it, or set model.base_url to a server of your own."
            )
        return key

    def secrets(self) -> list[str]:
        values = (os.environ.get(name or "", "").strip() for name in (self.key_env, OPENAI_KEY_ENV))
        return [value for value in values if len(value) >= _SHORTEST_SECRET]

    def quote(self, text: str) -> str:
        """What a server said, on one short line and without the key."""
        for secret in self.secrets():
            text = text.replace(secret, "[key]")
        return " ".join(_KEY_LIKE.sub("[key]", text).split())[:400]
