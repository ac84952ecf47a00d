"""One cap for a whole study: all of its grids, workers and earlier commands."""

import math
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from icl.backends.purse import Bill, Purse
from icl.hashing import fingerprint
from icl.storage.records import Record
from icl.storage.spending import amounts_spent, note_spent
from icl.sweep.job import Job
from icl.sweep.settings import JobSettings

_BEFORE_COUNTING = "earlier"


class StudyPurse(Purse):
    def __init__(self, settings: JobSettings) -> None:
        super().__init__(math.inf if settings.max_cost is None else settings.max_cost)
        self._output_dir, self._name = settings.output_dir, uuid.uuid4().hex[:12]
        self._noted, self._noting = 0.0, threading.Lock()

    @contextmanager
    def paying(self, worst: float) -> Iterator[Bill]:
        """A request counts from when it is sent, since a server bills it whatever befalls us."""
        try:
            with super().paying(worst) as bill:
                self._note()
                yield bill
        finally:
            self._note()

    def _covers(self, amount: float) -> bool:
        amounts = amounts_spent(self._output_dir) if self.cap < math.inf else {}
        amounts.pop(self._name, None)
        return super()._covers(amount + sum(amounts.values()))

    def _note(self) -> None:
        with self._noting:
            if (amount := self.spent + self._held) != self._noted:
                note_spent(self._output_dir, self._name, amount)
                self._noted = amount


def count_earlier_spend(jobs: Sequence[Job], records: Sequence[Record]) -> None:
    """A study that kept no account has its records' tokens to go by."""
    output_dir = jobs[0].settings.output_dir
    if amounts_spent(output_dir):
        return
    models = {fingerprint(job.model_identity): job.settings.model for job in jobs}
    amount = 0.0
    for record in records:
        totals, model = record.totals, models.get(fingerprint(record.about.model_identity))
        if model and (tokens := totals.tokens_prompt + totals.tokens_generated):
            not_cached = min(totals.tokens_computed / tokens, 1.0)
            amount += not_cached * (model.price(totals.tokens_prompt, totals.tokens_generated) or 0)
    if amount:
        note_spent(output_dir, _BEFORE_COUNTING, amount)
