"""Fills the page's template. Its style and its script lie beside it."""

import base64
import json
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup

from icl.analysis.analysis import Analysis
from icl.analysis.cells import Panel, Study, group_by
from icl.analysis.notes import Pilots
from icl.reporting.figures.files import Picture
from icl.reporting.page.evidence import MOST_SEEDS, Evidence
from icl.reporting.page.plots import Axis
from icl.reporting.page.views import View
from icl.reporting.seed_effects import SeedEffects
from icl.reporting.tables.catalogue import csv_path
from icl.reporting.tables.formats import Table, Tabular, frame_as_csv, latex, markdown
from icl.reporting.text import notes, quantities, sentences
from icl.reporting.text.findings import Finding
from icl.reporting.text.next_step import resume_command
from icl.stats.estimate import ALPHA
from icl.stats.looks import LOOKS
from icl.stats.verdicts import HEADLINES_SHARE

VERDICT_WORDS = re.compile(r"(?<= )(helps?|hurts?|equivalent|inconclusive)(?=[ .,])")
LETTERS_ON_PAPER = 125  # a wider table is printed as a list


class PageData(NamedTuple):
    analysis: Analysis
    views: Sequence[View]
    tables: Mapping[str, Table]
    pictures: Sequence[Picture]
    failures: Sequence[str]
    faults: Sequence[str]  # of the report itself
    search: Mapping[str, Any] | None


@cache
def _template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "base64": lambda file: base64.b64encode(file.read_bytes()).decode(),
        "compact_json": _compact_json,
        "split_at_verdicts": VERDICT_WORDS.split,
        "say": notes.say,
    }
    environment.globals |= {
        "axis_of": _axis_of,
        "exports": lambda t: {"tex": latex(t), "md": markdown(t)},
        "csv_name": _csv_name,
        "is_wide": _is_wide,
        "group_by_subject": lambda pictures: group_by(pictures, lambda each: each.subject),
        "against": sentences.against,
        "quantities": quantities,
        "MOST_SEEDS": MOST_SEEDS,
    }
    return environment.get_template("report.html.j2")


def render_page(page: PageData, folder: Path) -> str:
    study, views = page.analysis.study, page.views
    seed_effects = {view.name: view.seed_effects for view in views}
    tables = {**page.tables, **{view.main_name: view.main for view in views}}
    frames = {_csv_name(name): table.frame for name, table in tables.items() if table.tabulars}
    return _template().render(
        **page._asdict(),
        **_provenance(study, folder),
        study=study,
        margin_of=page.analysis.options.margin_of,
        findings=[view.findings for view in views],
        csv_files={name: frame_as_csv(frame) for name, frame in frames.items()},
        seed_axes={name: _seed_axes(own) for name, own in seed_effects.items()},
        evidence=Evidence(study.panels, seed_effects, {view.name: view.flips for view in views}),
        incomplete=notes.incomplete(study.gaps),
        # A pilot is superseded by the very command that the page suggests, which is no fault.
        pilots=[each for each in study.concerns if isinstance(each, Pilots)],
        resume=resume_command(study, folder),
        statistics={"alpha": ALPHA, "headlines_share": HEADLINES_SHARE, "looks": LOOKS},
    )


def _provenance(study: Study, folder: Path) -> dict[str, Any]:
    records = [record.about for cell in study.cells for record in cell.records.values()]
    facts: dict[tuple[str, str], None] = {}
    for record in records:
        facts[f"model {record.model}", record.model_revision or "no revision"] = None
        facts[f"data {record.dataset}", record.data_fingerprint] = None
        facts |= dict.fromkeys(record.versions.items())
    names = {record.study for record in records}
    title = names.pop() if len(names) == 1 else folder.resolve().name
    return {"title": title, "facts": sorted(facts, key=str)}


def _axis_of(lines: Sequence[Finding], margin: float) -> Axis:
    estimates = filter(None, (line.comparison.headline.estimate for line in lines))
    return Axis.around((x for found in estimates for x in (found.mean, *found.interval)), margin)


def _csv_name(table: str) -> str:
    return Path(csv_path(table)).name


def _seed_axes(seed_effects: Sequence[SeedEffects]) -> dict[Panel, Axis]:
    """One for each panel. On an axis of its own, any lowest seed would look ruinous."""
    return {
        panel: Axis.around(
            (effect.difference for each in own for effect in each.effects),
            own[0].comparison.margin,
        )
        for panel, own in group_by(seed_effects, lambda each: each.comparison.panel).items()
    }


def _is_wide(table: Tabular) -> bool:
    """Going by the longest piece of each column that cannot be broken."""
    rows = [row for row in (table.header, *table.rows) if not table.is_heading(row)]
    pieces = (re.findall(r"\[.*?\]|\S+", " ".join(column)) for column in zip(*rows, strict=True))
    return sum(max(map(len, own), default=0) + 2 for own in pieces) > LETTERS_ON_PAPER


def _compact_json(value: object) -> Markup:
    """Safe inside a script element. Non-Latin text stays unescaped, which is shorter."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return Markup(text.replace("<", "\\u003c"))
