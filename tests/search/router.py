"""A ticket router whose prompt has planted parts."""

import json
import re

from tests.planted import chance
from tests.prompting.files.tickets import QUEUES, setup

PROMPT = """\
You are a <b>kind</b> & careful assistant, who has worked here for many years.

## Rules

- Refunds go to billing.
- Errors go to outage.
- Crashes go to outage.
- When in doubt, say sales.

## Style

Never use emoji, slang or exclamation marks in anything that you write.

Ticket: {{text}}
Queue:
"""
NEEDED, REDUNDANT, HARMFUL, IDLE = 2, {3, 4}, 5, {1, 6}


def route(prompt):
    number = int(re.findall(r"number (\d+)", prompt)[-1])
    is_lost = number % 3 == 0 and "Refunds" not in prompt
    is_lost |= number % 3 == 1 and "go to outage" not in prompt
    is_lost |= "in doubt" in prompt and chance(number) < 0.15
    return QUEUES[(number + is_lost) % 3]


def files(folder, prompt=PROMPT, size=400):
    rows = [{"text": f"It is number {n}.", "queue": QUEUES[n % 3]} for n in range(size)]
    return [*setup(folder, prompt, rows), "model=replying", "report.margin=3"]


def result_of(folder):
    return json.loads((folder / "study/export/result.json").read_text())
