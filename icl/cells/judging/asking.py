"""Asking a judge, through the cache and the purse that the model is asked through."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from icl.backends.purse import Purse
from icl.cells.answering import Answerer, Listener
from icl.cells.judging.judge import Case, Judge, in_the_judges_words, verdict_of
from icl.errors import NoLogprob
from icl.storage.cache import PredictionCache
from icl.types import Completion, Failure, Request
from icl.user_code import code_fingerprint


class Ruling(NamedTuple):
    verdict: bool | Failure
    replies: Sequence[Completion] = ()  # for their tokens


@dataclass
class JudgeAsker:
    judge: Judge
    answerer: Answerer
    tokens_computed: int = 0

    @classmethod
    def of(
        cls,
        judge: Judge,
        cache: PredictionCache,
        purse: Purse | None = None,
        snapshot: str | None = None,
    ) -> Self:
        with in_the_judges_words():
            model = judge.model
            identity = cache.identity_with_code(model.identity(), code_fingerprint(type(model)))
        return cls(judge, Answerer(model, identity, cache, purse or Purse(), snapshot, _is_usable))

    def rulings(
        self, cases: Iterable[Case], on_progress: Callable[[float], object], work: float = 1
    ) -> dict[Case, Ruling]:
        """`on_progress` is told each reply's share of the `work`."""

        def on_reply(share: float) -> None:
            on_progress(share * work)

        cases, model = list(dict.fromkeys(cases)), self.judge.model
        self.answerer.cache.claim(model.identity(), code_fingerprint(type(model)))
        with in_the_judges_words():
            try:
                return self._rulings(cases, on_reply)
            except NoLogprob:  # only the server could tell
                self.judge = replace(self.judge, method="generate")
                return self._rulings(cases, on_reply)
            finally:
                self.answerer.cache.write()

    def _rulings(
        self, cases: Sequence[Case], on_reply: Callable[[float], object]
    ) -> dict[Case, Ruling]:
        asked = {case: self.judge.requests(case) for case in cases}
        requests = [request for own in asked.values() for request in own]
        replies: dict[Request, Completion | Failure] = dict(self._too_long(requests))
        fitting = [request for request in requests if request not in replies]
        for request, reply in self.answerer.answer(fitting, Listener()):
            replies[request] = reply
            self.tokens_computed += getattr(reply, "tokens_computed", 0)
            on_reply(1 / len(fitting))
        return {case: _ruling(own, [replies[r] for r in own]) for case, own in asked.items()}

    def _too_long(self, requests: Sequence[Request]) -> dict[Request, Failure]:
        """An answer is never cut to fit."""
        model = self.judge.model
        if not (requests and (window := model.context_window())):
            return {}
        return {
            request: Failure(f"it takes {length} tokens, and the judge's window has {window}")
            for request, length in zip(requests, model.window_needed(requests), strict=True)
            if length > window
        }


def _ruling(requests: Sequence[Request], replies: Sequence[Completion | Failure]) -> Ruling:
    failure = next((reply for reply in replies if isinstance(reply, Failure)), None)
    completions = [reply for reply in replies if isinstance(reply, Completion)]
    return Ruling(failure or verdict_of(requests, completions), completions)


def _is_usable(request: Request, reply: Completion) -> bool:
    """A reply that is no verdict stays out of the cache, so that a resume asks again."""
    if not request.generate or reply.finish == "reasoning":
        return True
    return not isinstance(verdict_of([request], [reply]), Failure)
