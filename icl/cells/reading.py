"""Opening a study to read it: its records are checked against today's data and rules.

That takes no model, no network and no code but icl's. No record changes: one that is scored
otherwise today is mended in memory.
"""

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from icl.analysis.cells import Study, group_by
from icl.analysis.loading import read_contents, require_cells
from icl.cells.building import build, perturbation_of
from icl.cells.job import GOLD_NODE
from icl.cells.rescoring import Rescorer, count_changed, question_of, say_mended
from icl.cells.trust import is_guarded, only_our_code
from icl.data.hub import Hub
from icl.data.question_sets import questions_in
from icl.data.source import Source
from icl.errors import UserError, require
from icl.hashing import fingerprint
from icl.prompting.builder import PromptBuilder
from icl.prompting.files.messages import is_dialogue
from icl.reporting.text.notes import some
from icl.storage.holdings import search
from icl.storage.manifest import Grid, read_grids
from icl.storage.places import data_place, find_working_dir, latest_place
from icl.storage.records import Change, DamagedRecord, Record, leading, study_folder
from icl.storage.schema import RULES, Provenance
from icl.tasks.task import Task
from icl.types import LABELLED, Dataset, Example

_ANY_SELECTION = {"name": "random", "_target_": "icl.prompting.selection.RandomSelection"}


@dataclass
class Checks:
    """What was found, by each record's absolute folder."""

    changes: dict[Path, Change | None] = field(default_factory=dict)
    mended: dict[Path, Record] = field(default_factory=dict)
    changed_scores: list[int] = field(default_factory=list)
    unchecked: dict[str, list[str]] = field(default_factory=dict)  # the cells' names, by the reason

    def skip(self, reason: str, about: Provenance) -> None:
        self.unchecked.setdefault(reason, []).append(str(about.cell))

    def notes(self) -> list[str]:
        return [
            f"Not checked: {reason} ({some(cells)})." for reason, cells in self.unchecked.items()
        ]


def open_study(folders: Sequence[Path]) -> tuple[Study, list[str]]:
    """The study as it stands today, and sentences on what was mended or could not be checked."""
    holdings = search(*folders)
    checks = check_records(holdings.records, everything=False)
    contents = read_contents(folders, checks.changes, checks.mended, holdings)
    require_cells(contents, folders)
    notes = checks.notes()
    if any(checks.changed_scores):
        notes.append(f"{say_mended(checks.changed_scores)} `icl-study rescore` stores them.")
    return contents.study(), notes


def check_records(records: Collection[Record], everything: bool) -> Checks:
    """The data is always checked. Prompts and scores are, if icl's rules have changed since."""
    checks = Checks()
    with only_our_code(), without_warnings():
        for folder, held in group_by(records, lambda record: study_folder(record.folder)).items():
            grids = read_grids(folder)
            for own in group_by(held, lambda record: record.about.cell_id).values():
                try:
                    _check_cell(own, folder, grids, everything, checks)
                except UserError as error:
                    checks.skip(f"the data, prompts and scores, since {error}", own[0].about)
    return checks


def is_configured(about: Provenance) -> bool:
    return {"dataset", "task"} <= about.config.keys()


def find_data(about: Provenance, folder: Path, grids: Sequence[Grid]) -> Dataset | None:
    """The data as it now is, wherever it has moved to. None if it is not on this machine."""
    for source in _sources(about, folder, grids):
        with suppress(UserError):
            if source.files() or not (is_guarded.get() and isinstance(source, Hub)):
                return source.load(_stored_task(about).shape, LABELLED not in about.settings)
    return None


def stored_questions(records: Sequence[Record]) -> Dataset:
    """As much of the data as the records hold, which is all but the pool and the passages."""
    about, questions = records[0].about, dict[str, Example]()
    for record in records:
        with suppress(DamagedRecord):
            questions |= {row.id: question_of(row) for row in record.predictions()}
    source = _stored_source(about)
    rules = source.normalization or source.official_normalization() or about.normalization
    asked = list(questions.values())
    dataset = Dataset(
        about.dataset, [], asked, "", False, source.language, source.no_answer, rules or "squad"
    )
    return replace(dataset, is_labelled=LABELLED not in about.settings)


def stored_builder(about: Provenance, dataset: Dataset, k: int = 0) -> PromptBuilder:
    """A record's prompts, as far as they can be built without its model."""
    config = about.config
    require(not k or "encoder" not in config["selection"], "its selection needs a model")
    return PromptBuilder(
        dataset=dataset,
        task=_stored_task(about),
        selection=build("selection", config["selection"] if k else _ANY_SELECTION),
        perturbation=perturbation_of(config["perturbation"] if k else GOLD_NODE),
        format=build("prompt", config["prompt"]),
        k=k,
        window=None,
        chat=_was_chat(about),
    )


def fullest_builder(about: Provenance, dataset: Dataset) -> PromptBuilder:
    """With the record's demonstrations if they can be had, and else with none."""
    with suppress(UserError):
        return stored_builder(about, dataset, about.k if dataset.pool else 0)
    return stored_builder(about, dataset)


def _was_chat(about: Provenance) -> bool:
    if "prompt.content" in about.settings:  # a file
        return is_dialogue(about.example.prompt)
    return "prompt.turns" in about.settings  # only a chat model's cells have it


def _stored_task(about: Provenance) -> Task:
    """With the choices that were made for the record's model."""
    chosen = {k[len("task.") :]: v for k, v in about.settings.items() if k.startswith("task.")}
    task: Task = build("task", about.config["task"] | chosen)
    return task


def _stored_source(about: Provenance) -> Source:
    """Its settings hold the ids to exclude, where its configuration may only name their file."""
    source: Source = build("dataset", about.config["dataset"])
    return replace(source, exclude=about.settings["dataset.exclude"])


def _check_cell(
    records: Sequence[Record], folder: Path, grids: Sequence[Grid], everything: bool, checks: Checks
) -> None:
    about = records[0].about
    require(is_configured(about), "its record holds no configuration")
    _stored_task(about)  # a task of the user's own also says how the data is read
    dataset = find_data(about, folder, grids)
    if dataset is None and data_place(about.settings):
        checks.skip("the data, which is not at hand", about)
    due: list[Record] = []
    for record in records:
        marked = record.causes()
        change = leading(marked - {Change.READING, *([Change.DATA] if dataset else [])})
        if dataset and dataset.fingerprint != record.about.data_fingerprint:
            change = Change.DATA
        elif not change and (marked or everything or record.about.rules < RULES):
            due.append(record)
        checks.changes[record.folder.absolute()] = change
    if not due:
        return
    builder = fullest_builder(about, dataset or stored_questions(due))
    rescorer = Rescorer(builder, builder.task.measures(builder.dataset), {}, about.question_set)
    shown = builder if dataset and builder.k == about.k else None
    for record in due:
        with suppress(DamagedRecord):  # the report names it
            _check_record(record, rescorer, shown, checks)


def _check_record(
    record: Record, rescorer: Rescorer, builder: PromptBuilder | None, checks: Checks
) -> None:
    place, about, totals = record.folder.absolute(), record.about, record.totals
    # Where the window dropped demonstrations, only the model's tokenizer can say which.
    if builder and totals.k_shown == about.k and not totals.controls:
        asked = {row.id for row in record.predictions()}
        questions = questions_in(builder.dataset, about.question_set)
        prompts = builder.build([each for each in questions if each.id in asked], about.seed)
        if fingerprint([prompt.fingerprint for prompt in prompts]) != about.prompts_fingerprint:
            checks.changes[place] = Change.PROMPTS
            return
    else:
        checks.skip("the prompts; `icl-study status --config-dir DIR` can", about)
    try:
        checks.mended[place] = mended = rescorer.mended(record, {})
    except DamagedRecord:
        raise
    except UserError:  # a metric of the user's would have to be worked out again too
        checks.changes[place] = Change.READING
    else:
        checks.changed_scores.append(count_changed(record, mended))


def _sources(about: Provenance, folder: Path, grids: Sequence[Grid]) -> Iterator[Source]:
    """Files that moved along with the study come first."""
    moves = [move for grid in grids for move in grid.moves]
    latest = latest_place(data_place(about.settings), moves)
    paths = {key.partition(".")[2]: value for key, value in latest.items()}
    source = _stored_source(about)
    for grid in reversed(grids):
        then, now = Path(grid.invocation.working_dir), find_working_dir(grid, folder)
        typed = {str((then / each).resolve()): each for each in grid.invocation.relative_paths}
        moved: dict[str, Any] = {k: str(now / typed[p]) for k, p in paths.items() if p in typed}
        if moved:
            yield replace(source, **paths | moved)
    yield replace(source, **paths)


@contextmanager
def without_warnings() -> Iterator[None]:
    """The sweep has said what there is to say about the data."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
