"""Sharing out the model's time among the records whose prompts it answers together."""

from dataclasses import dataclass


@dataclass
class Meter:
    """Answers arrive in bursts, so the wait for one says little about what it cost.

    Time and work are pooled instead. Whoever has finished takes out their work's share of the time.
    """

    seconds: float = 0.0
    work: int = 0

    def add(self, seconds: float, work: int) -> None:
        self.seconds += seconds
        self.work += work

    def take(self, work: int) -> float:
        share = self.seconds * work / self.work if work else 0.0
        self.add(-share, -work)
        return share
