"""Reads a study's folder: which records count, and what is missing, out of date or damaged."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from icl.analysis.answers import LoadedRecord, Numbering, load_record, renumbered
from icl.analysis.assembly import assemble
from icl.analysis.cells import Study, group_by
from icl.analysis.notes import (
    Concern,
    Copies,
    DamagedManifest,
    Gap,
    Missing,
    OutOfDate,
    Sampled,
    StillSearching,
    StillSettling,
)
from icl.analysis.options import ReportOptions
from icl.analysis.units import in_their_units
from icl.errors import require
from icl.storage.garbage import without_collecting
from icl.storage.holdings import Holdings, search
from icl.storage.manifest import Grid, damaged_grids, read_grids
from icl.storage.records import Change, DamagedRecord, Record
from icl.storage.search_result import evidence_of
from icl.storage.snapshots import of_older_snapshots
from icl.tasks.agreement import AGREEMENT


@dataclass(frozen=True)
class Contents:
    """What was read, before it is put together."""

    records: list[LoadedRecord]
    grids: list[Grid]
    gaps: list[Gap]
    concerns: list[Concern]
    holdings: Holdings

    def study(self) -> Study:
        return assemble(in_their_units(self.records), self.grids, self.gaps, self.concerns)

    def with_only(self, seeds: Set[tuple[str, int]], of_cells: Set[str]) -> "Contents":
        """As it was when these cells, by id, had only these seeds."""

        def is_kept(record: LoadedRecord) -> bool:
            about = record.about
            return about.cell_id not in of_cells or (about.cell_id, about.seed) in seeds

        return replace(self, records=list(filter(is_kept, self.records)))


def load_study(folders: Sequence[Path]) -> Study:
    contents = read_contents(folders)
    require_cells(contents, folders)
    return contents.study()


def require_cells(contents: Contents, folders: Sequence[Path]) -> None:
    names = ", ".join(map(str, folders))
    advice = "Run a sweep into it first."
    if changes := {gap.change for gap in contents.gaps if isinstance(gap, OutOfDate)}:
        advice = (
            f"Its records are out of date (changed: {', '.join(sorted(changes))}), and so is any "
            "report of them. `icl-study resume` asks again."
        )
    elif contents.gaps:
        advice = "`icl-study status` says what is missing or damaged there."
    require(bool(contents.records), f"There is no finished cell under {names}. {advice}")


@without_collecting()
def read_contents(
    folders: Sequence[Path],
    changes: Mapping[Path, Change | None] | None = None,
    mended: Mapping[Path, Record] | None = None,
    found: Holdings | None = None,
    earlier: Contents | None = None,
) -> Contents:
    """`changes` and `mended` are what a fresh look at `found` showed. They overrule the files.

    The lines of a record in `earlier` are read again only if its files have changed.
    """
    for folder in folders:
        require(folder.is_dir(), f"{folder} is not a folder. Give a sweep's output_dir.")
    found, grids, numbering = found or search(*folders), read_grids(*folders), Numbering()
    records, damaged, changed = [], list(found.damaged), {}
    older = {record.folder: Change.SNAPSHOT for record in of_older_snapshots(found.records)}
    loaded = {(r.folder, r.stamp): r for r in (earlier.records if earlier else ()) if r.stamp}
    for record in found.records:
        change = (changes or {}).get(record.folder.absolute(), record.change())
        if change := older.get(record.folder) if change in (None, Change.SNAPSHOT) else change:
            changed[record.folder] = change
            continue
        read = (mended or {}).get(record.folder.absolute(), record)
        try:
            known = loaded.get((read.folder, read.stamp))
            records.append(renumbered(known, numbering) if known else load_record(read, numbering))
        except DamagedRecord as fault:
            damaged.append(fault)
    asked = set().union(*(grid.asked for grid in grids))
    # What an earlier search left behind is not missed.
    stale = [record for record in found.records if record.folder in changed]
    stale = [r for r in stale if not r.about.question_set or _place(r) in asked]
    gaps: list[Gap] = [*_missing(grids, records, stale), *damaged]
    for (_, change), own in group_by(stale, lambda r: (r.about.cell_id, changed[r.folder])).items():
        gaps.append(OutOfDate(own[0].about.cell, sorted(r.about.seed for r in own), change))
    gaps += dict.fromkeys(StillSettling(g.settle) for g in grids if g.settle and g.is_settling)
    grids = [g if _stands(g, records) else g.model_copy(update={"result": None}) for g in grids]
    gaps += (StillSearching(g.search) for g in grids if g.search and not g.result)
    gaps += map(DamagedManifest, damaged_grids(*folders))
    concerns: list[Concern] = [Copies(found.copies)] if found.copies else []
    return Contents(records, grids, gaps, [*concerns, *_server_concerns(records)], found)


def recorded_options(study: Study) -> dict[str, Any]:
    """The report's settings in the last sweep."""
    if study.grids:
        return dict(study.grids[-1].report)
    records = (record for cell in study.cells for record in cell.records.values())
    return dict(max(records, key=Record.finished_at).about.config.get("report", {}))


def fitted_options(options: ReportOptions, study: Study) -> ReportOptions:
    """Without their leading measure, if no cell that has it has finished."""
    names = [measure.name for measure in (*study.measures, AGREEMENT)]
    return options if options.measure in names else replace(options, measure=None)


def _stands(grid: Grid, records: Sequence[Record]) -> bool:
    """Whether a search has ended, and its records are still those that it ended on."""
    if (result := grid.result) is None:
        return False
    asked = grid.asked
    own = {_place(record): record for record in records if _place(record) in asked}.values()
    return result.evidence == evidence_of(own, result.measure.name)


def _place(record: Record) -> tuple[str, int]:
    return record.about.cell_id, record.about.seed


def _missing(
    grids: Sequence[Grid], current: Sequence[Record], stale: Sequence[Record]
) -> Iterator[Missing]:
    measures = {(r.about.cell_id, r.about.seed): set(r.totals.measures) for r in current}
    named_elsewhere = {(record.about.cell_id, record.about.seed) for record in stale}
    asked = (cell for grid in grids for cell in grid.cells)
    for cell_id, askings in group_by(asked, lambda cell: cell.id).items():
        seeds = {
            seed
            for each in askings
            for seed in each.seeds
            if (cell_id, seed) not in named_elsewhere
            and not measures.get((cell_id, seed), set()) >= set(each.measures)
        }
        if seeds:
            yield Missing(askings[0].cell, sorted(seeds))


def _server_concerns(records: Sequence[Record]) -> Iterator[Concern]:
    for model, own in group_by(records, lambda record: record.about.model).items():
        if any(record.totals.sampled and not record.about.is_repeat for record in own):
            yield Sampled(model)
