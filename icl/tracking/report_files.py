"""What a study found, read from its report's files, so that a sweep and an upload send the same."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from icl.analysis.cells import CellResult, Study, group_by
from icl.errors import UserError
from icl.hashing import fingerprint
from icl.reporting.folder import own_files
from icl.reporting.text.quantities import BASELINES
from icl.reporting.unlisted import PAGE, is_held, text_of
from icl.storage.records import Record
from icl.tasks.agreement import AGREEMENT
from icl.tracking.privacy import TEXT_COLUMNS, Values

if TYPE_CHECKING:
    from pandas import DataFrame

_NAME_COLUMNS = ("study", "model", "dataset", "perturbation", "cell_id", "variant", "reference")
_EXPORTED = ("prompt.*", "messages.json", "demonstrations.jsonl", "result.json")
_RESULT = "export/result.json"
_MAIN_TABLES = ("summary.csv", "results.csv", "tables/headlines.csv")  # read even if edited
_SEARCH_TABLES = ("tables/parts.csv", "tables/candidates.csv")
_BESIDE_THE_USERS = re.compile(r"\.icl\d*(?=\.\w+$)")  # as in summary.icl.csv


@dataclass(frozen=True)
class ReportFiles:
    tables: Mapping[str, "DataFrame"]
    figures: Sequence[Path] = ()
    result: Values = field(default_factory=dict)  # of `trim` or `pick`
    exported: Sequence[Path] = ()

    @classmethod
    def read(cls, folder: Path) -> Self:
        """The user's own files may lie among them, and must not be sent."""
        files = {name: folder / name for name in _MAIN_TABLES if (folder / name).exists()}
        files |= {_BESIDE_THE_USERS.sub("", name): folder / name for name in own_files(folder)}
        tables = {Path(n).stem: _read_table(p) for n, p in files.items() if p.suffix == ".csv"}
        figures = _figures_on(files.get(PAGE, folder / PAGE), files)
        if files.keys().isdisjoint(_SEARCH_TABLES):  # an export outlives its search's result
            return cls(tables, figures)
        exported = [p for x in _EXPORTED for n, p in files.items() if fnmatchcase(n, f"export/{x}")]
        result = json.loads(files[_RESULT].read_bytes()) if _RESULT in files else {}
        return cls(tables, figures, result, exported)

    def fingerprint(self) -> str:
        tables = {name: table.to_csv() for name, table in self.tables.items()}
        return fingerprint(tables, self.result, [path.read_bytes().hex() for path in self.exported])

    def is_behind(self, study: Study) -> bool:
        """Whether the records have changed since the report was written, as after a kill."""
        results = self.tables.get("results")
        if results is None or "cell_id" not in results:
            return True
        rows = {(row["cell_id"], row["seed"]): row for row in plain_rows(results)}
        records = [record for cell in study.cells for record in cell.records.values()]
        return len(results) != len(records) or any(
            row is None or abs((row.get(name) or 0) - (record.totals.further[name] or 0)) > 1e-6
            for record in records
            for row in [rows.get((record.about.cell_id, record.about.seed))]
            for name in record.totals.measures
        )

    def has_other_cells(self, records: Sequence[Record]) -> bool:
        """As after `icl-report A B`. What may be sent is known only of the study's own."""
        named = {x for table in self.tables.values() for x in table.get("cell_id", ())}
        return not named <= {record.about.cell_id for record in records}

    def findings(self, study: Study) -> dict[CellResult, Values]:
        """Each cell's differences, intervals and verdicts, named as in summary.csv."""
        summary = self.tables.get("summary")
        rows = group_by([] if summary is None else plain_rows(summary), lambda r: r.get("cell_id"))
        names = [
            f"{measure.name}_vs_{baseline}{part}"
            for measure in study.measures
            for baseline in BASELINES
            for part in ("", "_low", "_high", "_verdict")
        ]
        names += [AGREEMENT.name] if study.has_agreement else []
        return {
            cell: {name: row[name] for name in names if row.get(name) is not None}
            for cell_id, cells in group_by(study.cells, lambda cell: cell.about.cell_id).items()
            for cell, row in zip(cells, rows.get(cell_id, ()), strict=False)
        }


def plain_rows(table: "DataFrame") -> list[dict[str, Any]]:
    """By way of JSON, which turns NaN into None and numpy's numbers into Python's."""
    return list(json.loads(table.to_json(orient="records")))


def _figures_on(page: Path, files: Mapping[str, Path]) -> list[Path]:
    """A report without figures leaves the earlier ones on disk. The page has each one's PDF."""
    twins = {p: files.get(f"{n[:-4]}.pdf") for n, p in files.items() if n.endswith(".png")}
    text = text_of(page) if twins and page.is_file() else ""
    return [png for png, pdf in twins.items() if pdf and is_held(pdf, text)]


def _read_table(path: Path) -> "DataFrame":
    import pandas as pd

    text = dict.fromkeys((*_NAME_COLUMNS, *TEXT_COLUMNS), str)
    try:
        return pd.read_csv(path, dtype=text, keep_default_na=False, na_values=[""])
    except pd.errors.EmptyDataError:  # a table that the study has no row for
        return pd.DataFrame()
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error}). Rebuild it with icl-report.") from error
