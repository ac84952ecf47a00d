"""Nothing twice: answers come from memory, then from the cache, and only then from the model."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from icl.backends.base import Backend
from icl.prompting.builder import Prompt
from icl.storage.cache import PredictionCache, cache_key
from icl.types import Completion, Failure, Request

Answers = dict[Request, Completion | Failure]


@dataclass
class Answerer:
    model: Backend
    cache: PredictionCache
    on_progress: Callable[[int], None]  # told how many more questions have their answer
    _known: dict[str, Completion] = field(default_factory=dict)
    _unbilled: dict[Request, int] = field(default_factory=dict)

    def answer(self, prompts: Sequence[Prompt]) -> Answers:
        """The model is not touched if every answer is known."""
        identity = self.model.identity()
        keys = {r: cache_key(identity, r) for prompt in prompts for r in prompt.requests}
        self._known |= self.cache.get([key for key in keys.values() if key not in self._known])
        answers: Answers = {r: self._known[key] for r, key in keys.items() if key in self._known}
        questions = Counter(prompt.request for prompt in prompts)
        self.on_progress(sum(questions[request] for request in answers))

        missing = [request for request in keys if request not in answers]
        for request, reply in self.model.complete(missing) if missing else ():
            answers[request] = reply
            if isinstance(reply, Completion):
                self._known[keys[request]] = reply
                self._unbilled[request] = reply.tokens_computed
                if reply.finish != "refused":  # a filter may decide otherwise next time
                    self.cache.put(keys[request], reply)
            self.on_progress(questions[request])
        return dict.fromkeys(missing, Failure("the backend gave no answer")) | answers

    def bill(self, requests: Iterable[Request]) -> int:
        """The tokens computed for these requests. One that seeds share is billed to the first."""
        return sum(self._unbilled.pop(request, 0) for request in requests)
