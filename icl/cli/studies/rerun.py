"""Run a study afresh, and say how many answers and which verdicts differ."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from icl.analysis.analysis import Analysis
from icl.analysis.cells import Study
from icl.analysis.loading import read_contents
from icl.cells.reading import open_study
from icl.cli.configuring.overrides import key_of, parse
from icl.cli.configuring.stored_grids import StoredGrids
from icl.cli.recorded import own_options
from icl.cli.studies.running import run_grids
from icl.errors import require
from icl.reporting.console import stdout
from icl.reporting.text.quantities import count, verdict_of
from icl.reporting.text.sentences import headline_line
from icl.storage.holdings import find_records

MOST_LISTED = 20


def rerun(folder: Path, overrides: Sequence[str], config_dirs: Sequence[Path]) -> int:
    places = [parse(text).value() for text in overrides if key_of(text) == "output_dir"]
    require(len(places) == 1, "rerun writes a new study. Say where, with output_dir=NEW.")
    new = Path(str(places[0])).expanduser().absolute()
    require(
        not new.resolve().is_relative_to(folder.resolve()) and not find_records(new),
        f"output_dir={new} holds a study already, or lies in this one. Name a new folder. To go "
        "on with a rerun, use icl-study resume on it.",
    )
    others = [text for text in overrides if key_of(text) != "output_dir"]
    study_grids = StoredGrids(folder, others, config_dirs, afresh_in=new)
    grids, faults = study_grids.loaded()
    status = run_grids(study_grids, grids, faults, replaces=False)
    if (contents := read_contents([new])).records:
        stdout.print("", *_differences(open_study([folder])[0], contents.study()), sep="\n")
    return status


def _differences(old: Study, new: Study) -> Iterator[str]:
    before, after = (
        {(r.about.cell_id, r.about.seed): r for c in study.cells for r in c.records.values()}
        for study in (old, new)
    )
    shared = different = 0
    for place in before.keys() & after.keys():
        said = {row.id: row.prediction for row in before[place].predictions()}
        rows = [row for row in after[place].predictions() if row.id in said]
        shared += len(rows)
        different += sum(row.prediction != said[row.id] for row in rows)
    yield f"Against the first run, {different:,} of {count(shared, 'answer')} differ."
    if alone := len(before.keys() ^ after.keys()):
        yield f"Only one of the two runs has a further {count(alone, 'record')}."
    then, now = _verdicts(old), _verdicts(new)
    moved = [
        f"- {(now.get(key) or then[key])[1]}; at first: {then.get(key, ['not run'])[0]}"
        if key in now
        else f"- {then[key][1]}; now: not run"
        for key in then | now
        if then.get(key, [None])[0] != now.get(key, [None])[0]
    ]
    yield f"{len(moved)} of {count(len(then | now), 'verdict')} differ{':' if moved else '.'}"
    yield from moved[:MOST_LISTED]


def _verdicts(study: Study) -> dict[object, tuple[str, str]]:
    """Each headline's verdict and its line, by the cells that it is about."""
    analysis = Analysis(study, own_options(study))
    found: dict[object, tuple[str, str]] = {
        (each.measure.name, each.baseline, *(cell.about.cell_id for cell in each.cells)): (
            verdict_of(each) or "no verdict",
            headline_line(each),
        )
        for each in (*analysis.within_panels, *analysis.between_variants)
        if each.measure == analysis.leading_measure(each.panel) and (each.is_main or each.variants)
    }
    if result := study.search:
        found[result.verb] = result.outcome.value, f"{result.verb}: {result.outcome.value}"
    return found
