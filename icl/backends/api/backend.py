"""Asking a server, and telling whether stored answers are from the model that it serves now."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from icl.backends.api.faults import UnansweredError
from icl.backends.api.model import Model
from icl.backends.api.prompt_check import plain_text
from icl.backends.api.servers import Host, Served, identify, is_same_name
from icl.backends.api.thinking import PROBES, is_untagged, trial_first
from icl.backends.purse import Purse
from icl.credentials import hidden
from icl.errors import ModelError, UserError, require
from icl.types import Completion, Failure, Request

if TYPE_CHECKING:
    from icl.backends.api.asking import Asker
    from icl.backends.api.session import Session

_SWAP_ADVICE = "To keep two models apart, give each its own model.name or model.revision."
_LOOK_SECONDS = 10  # for a look at a server that the sweep may not need


@dataclass(frozen=True, kw_only=True)
class OpenAIBackend(Model):
    """A model behind OpenAI's API or a compatible server."""

    stored_as = "OpenAIBackend"

    def complete(
        self, requests: Sequence[Request]
    ) -> Iterator[tuple[Request, Completion | Failure]]:
        return self._ask(requests, Purse())

    def complete_within(
        self, requests: Sequence[Request], purse: Purse
    ) -> Iterator[tuple[Request, Completion | Failure]]:
        if type(self).complete is not OpenAIBackend.complete:  # a subclass has its own way to ask
            return super().complete_within(requests, purse)
        return self._ask(requests, purse)

    def _ask(
        self, requests: Sequence[Request], purse: Purse
    ) -> Iterator[tuple[Request, Completion | Failure]]:
        if not requests:
            return
        from icl.backends.api.asking import Asker

        counted = {}
        if self.tokenizer is not None:
            plain = [Request(plain_text(request)) for request in requests]
            counted = dict(zip(requests, self._lengths(plain), strict=True))
        if self.memory.owed:
            with purse.paying(self.memory.owed):
                self.memory.owed = 0
        with self._session(self.timeout, self.retries, purse) as session:
            host = identify(self.access, self.name, session.page)
            self._require_unchanged(host)
            asker = Asker(self, session, host, counted)
            if any(request.target is not None for request in requests):
                asker.require_echo()
            # Sorted, prompts that begin alike arrive together, while the server has that cached.
            in_order = sorted(requests, key=lambda request: request.prompt)
            if self.is_chat() and not self.memory.has_written:
                in_order = trial_first(in_order)
            yield from session.ask_all(asker.answer, in_order, self.concurrency)

    def can_reuse(self, request: Request, cached: Completion, stored: Mapping[str, Any]) -> bool:
        host = self._host()
        if host and host.serves_other_than(cached.served_by, self._is_elsewhere(stored)):
            self.memory.warn(
                f"The cached answers of {self.name} came from {cached.served_by}, but "
                f"{self.access.shown} serves {host.served}. They are asked again. {_SWAP_ADVICE}"
            )
            return False
        # Answers without a time are from a release that did not look for these faults.
        is_unchecked = not cached.answered_at
        if is_unchecked and cached.served_by and self.why_out_of_date(cached.served_by):
            return False
        if not super().can_reuse(request, cached, stored) or self._is_other_provider(cached):
            return False
        if request.messages:
            if self._is_cut_thinking(request, cached, may_probe=is_unchecked):
                return False
            self.memory.learn_from(cached)
        return True

    def why_out_of_date(self, served_by: str) -> str | None:
        """Why answers that an earlier release recorded under this name are wrong, if they are."""
        host = self._host()
        if host is None or not Served.parse(served_by).is_bare:
            return None
        if host.server.routes:
            return "OpenRouter was free to drop parameters and to change the provider"
        if host.server.penalised_old_answers and host.served and not host.served.is_bare:
            return "it was asked with the server's own repetition penalty"
        return None

    def check_records(
        self, served_by: Collection[str], stored: Mapping[str, Any], has_work: bool
    ) -> None:
        host = self._host() if served_by else None
        if host is None or host.served is None:
            providers = {Served.parse(name).weights for name in served_by} - {""}
            if len(providers) == 1:
                self.memory.provider = providers.pop()
            return
        for name in sorted(served_by):
            then = Served.parse(name)
            # The server has gone on to another model, and this one is finished under its own name.
            is_done_with = is_same_name(then.name, self.name) and not has_work
            is_done_with &= not is_same_name(host.served.name, self.name)
            if host.serves_other_than(name, self._is_elsewhere(stored)):
                swap = (
                    f"The study's answers of {self.name} came from {name}, but {self.access.shown} "
                    f"serves {host.served}."
                )
                require(is_done_with, f"{swap} Serve the first again to go on. {_SWAP_ADVICE}")
                self.memory.warn(f"{swap} They stand, and nothing is asked. {_SWAP_ADVICE}")

    def check_logprob(self) -> None:
        if host := self._host():
            with self._on_credit(host, self.retries) as asker:
                asker.require_echo()

    @contextmanager
    def _session(self, seconds: float, retries: int, purse: Purse) -> Iterator["Session"]:
        from icl.backends.api.session import Session, connect

        self.access.check_extra()
        with connect(self.access, self.max_new_tokens) as client:
            yield Session(self.access, client, seconds, retries, purse)

    @contextmanager
    def _on_credit(self, host: Host, retries: int) -> Iterator["Asker"]:
        """For a probe while the sweep is planned. The next purse pays for it."""
        from icl.backends.api.asking import Asker

        with self._session(self.timeout, retries, purse := Purse()) as session:
            try:
                yield Asker(self, session, host)
            finally:
                self.memory.owed += purse.spent

    def _is_cut_thinking(self, request: Request, cached: Completion, may_probe: bool) -> bool:
        """Whether a cached answer is only the first line of thinking that had no opening tag."""
        memory = self.memory
        if not is_untagged(cached.text) or cached.finish == "refused":
            return False
        if cached.finish == "reasoning":
            memory.thinks_untagged = True
            return False
        if cached.finish == "stop" and cached.tokens_generated < self.max_new_tokens:
            return False
        is_open = not memory.thinks_untagged and memory.probes < PROBES
        if may_probe and is_open and memory.can_probe_cache and (host := self._host()):
            memory.can_probe_cache = False  # it stays so if the probe fails
            with suppress(UserError, UnansweredError), self._on_credit(host, retries=0) as asker:
                asker.thinking.was_thinking(request, cached.text)
                memory.can_probe_cache = True
        return memory.thinks_untagged

    def _is_other_provider(self, cached: Completion) -> bool:
        """The first provider that is met, in the study or the cache, is kept to."""
        host, provider = self._host(), Served.parse(cached.served_by or "").weights
        if not (provider and host) or host.served:
            return False
        self.memory.provider = self.memory.provider or provider
        return provider != self.memory.provider

    def _host(self) -> Host | None:
        """What the server says of itself, asked once. None if it is not there."""
        if not (self.memory.has_looked or self.access.is_openai):
            self.memory.has_looked = True
            with suppress(UserError), self._session(_LOOK_SECONDS, 0, Purse()) as session:
                self.memory.host = identify(self.access, self.name, session.page)
        return self.memory.host

    def _require_unchanged(self, host: Host) -> None:
        before = self.memory.host and self.memory.host.served
        if before and host.serves_other_than(str(before)):
            raise ModelError(
                f"{self.access.shown} served {before} when the sweep began, but serves "
                f"{host.served}. Serve the first again to go on. {_SWAP_ADVICE}"
            )
        self.memory.host, self.memory.has_looked = host, True

    def _is_elsewhere(self, stored: Mapping[str, Any]) -> bool:
        return hidden(stored.get("base_url"), "base_url") != self.access.shown
