"""A ticket router's prompt and data, and the means to run them."""

import csv
import json

from icl.cells.job import Job
from icl.cli.configuring.composing import Composer, hydra_session
from icl.cli.configuring.overrides import expand
from icl.sweep.plan import make_plan
from tests.scripted import CONF, defaults

QUEUES = ("billing", "outage", "sales")
TRIAGE = """\
# Router

You route support tickets.

## Rules

- Refunds go to billing.
- Errors go to outage.

Reply with the queue alone.

{{examples}}

Subject: {{subject}}
Body: {{body}}
Queue:
"""
MESSAGES = [
    {"role": "system", "content": "You work for {{customer}}.\n\nBe brief."},
    {"role": "user", "content": "Refund {subject}?"},
    {"role": "assistant", "content": '{"queue": "billing"}'},
    {"role": "user", "content": "{{subject}}: {{body}}"},
]


def tickets(count=15):
    return [
        {
            "subject": f"Ticket {n // 2}",
            "body": f"Part {n} is broken. It was new. We need {QUEUES[n % 3]}.",
            "customer": f"Firm {n}",
            "queue": QUEUES[n % 3],
        }
        for n in range(count)
    ]


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def setup(folder, prompt=TRIAGE, rows=None, name=None):
    """Write both files, and return the overrides that name them."""
    is_text = isinstance(prompt, str)
    path = folder / (name or ("triage.md" if is_text else "triage.json"))
    path.write_bytes((prompt if is_text else json.dumps(prompt, indent=1)).encode())
    write_csv(folder / "tickets.csv", rows or tickets())
    data = ["dataset=file", f"dataset.eval={folder / 'tickets.csv'}", "dataset.answer_column=queue"]
    return ["prompt=file", f"prompt.path={path}", *data]


def jobs(folder, *overrides) -> list[Job]:
    """A grid's jobs as the plan has them. Of two overrides of one key, the later counts."""
    typed = list(
        {
            text.partition("=")[0]: text for text in ("study=s", *defaults(folder), *overrides)
        }.values()
    )
    with hydra_session([CONF]):
        specs = Composer().specs(expand({}, typed))
    plan, _ = make_plan(specs, is_multirun=len(specs) > 1, may_ask_servers=False)
    return [plan.jobs[cell] for cell in plan.order]


def prompts(job, seed=0):
    return [prompt for lot in job.prompts(seed) for prompt in lot]
