"""The money that a sweep may still spend, drawn on request by request."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from icl.errors import ModelError


class OutOfMoney(ModelError):
    """Another request could take the spend past `max_cost`."""


@dataclass
class Bill:
    """What one request cost. It stays at its worst case unless the sender learns better."""

    amount: float
    is_settled: bool = False

    def settle(self, amount: float) -> None:
        """The request was answered, and so shows what others will cost."""
        self.amount, self.is_settled = amount, True

    def waive(self) -> None:
        self.amount = 0.0


class Purse:
    """Threads may share it. Without a cap it only counts."""

    def __init__(self, cap: float = math.inf) -> None:
        self.cap = cap
        self.spent = 0.0
        self._held = 0.0  # for the requests in flight
        self._in_flight = 0
        self._settled = 0  # requests
        self._overrun = 0.0  # the most that a request has cost beyond its worst case
        self._changed = threading.Condition()

    @contextmanager
    def paying(self, worst: float) -> Iterator[Bill]:
        """Around one attempt at a request. Raises `OutOfMoney` before it is sent.

        A server may bill more than the worst case that its limits suggest. So each request is
        taken to cost as much more as any has, and few go out together until some are paid for.
        """
        with self._changed:
            self._changed.wait_for(lambda: not self._in_flight or self._has_room_beside(worst))
            bill = Bill(held := worst + self._overrun)
            if held and not self._covers(held):
                raise OutOfMoney(
                    f"max_cost={self.cap:g} is used up: another request could pass it. "
                    "The answers so far are kept. Raise it to go on."
                )
            self._held, self._in_flight = self._held + held, self._in_flight + 1
        try:
            yield bill
        finally:
            with self._changed:
                self._held, self._in_flight = self._held - held, self._in_flight - 1
                self.spent += bill.amount
                self._settled += bill.is_settled
                self._overrun = max(self._overrun, bill.amount - worst)
                self._changed.notify_all()

    def _has_room_beside(self, worst: float) -> bool:
        is_known = self._in_flight < self._settled or self.cap == math.inf or not worst
        return is_known and self._covers(worst + self._overrun)

    def _covers(self, amount: float) -> bool:
        return self.spent + self._held + amount <= self.cap * (1 + 1e-9)
