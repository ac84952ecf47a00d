"""A study with agreement among its measures, as if each record had stored it.

A cell scores 100 on a question where it gives the reference's answer. The reference's own score is
that of a second asking, if it has one, and otherwise 100. So a difference from the reference is
the change that the model's own noise does not explain.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from icl.analysis.agreement.references import is_asking_of, references_of
from icl.analysis.answers import LoadedRecord
from icl.analysis.cells import CellResult, Panel, Study, group_by
from icl.analysis.design import Design
from icl.analysis.options import ReportOptions
from icl.storage.schema import Control, Prediction, Provenance
from icl.tasks.agreement import AGREEMENT, agree
from icl.types import LABELLED


def lines_agree(
    one: Prediction | Control, other: Prediction | Control, about: Provenance
) -> bool | None:
    """By the task of the record that `about` describes. None where neither holds an answer."""
    return agree(one.prediction, other.prediction, about.settings, about.normalization)


def with_agreement(study: Study, options: ReportOptions) -> Study:
    """The study as it is, unless agreement was asked for or its data has no answers."""
    if study.has_agreement or not _is_wanted(study, options):
        return study
    scored: dict[CellResult, CellResult] = {}
    repeats = set()
    for reference, cells in _by_reference(study, options).items():
        askings = [cell for cell in cells if is_asking_of(cell.about.cell, reference.about.cell)]
        again = max(askings, key=lambda cell: cell.questions_asked, default=None)
        scorer = _Scorer(reference, again)
        scored |= {cell: scorer.scored(cell) for cell in cells}
        repeats.update(askings)
        for cell in cells:
            scored[cell].reference = scored[reference]
        scored[reference].is_asked_twice = again is not None
    panels = [
        Panel(
            [scored[cell] for cell in panel.cells],
            panel.no_demos and scored[panel.no_demos],
            [scored[cell] for cell in panel.pilot_golds],
        )
        for panel in study.panels
        if not repeats.issuperset(panel.all_cells)  # a second asking is only a baseline
    ]
    cells, measures = [scored.get(cell, cell) for cell in study.cells], [*study.measures, AGREEMENT]
    return replace(study, cells=cells, panels=panels, measures=measures, has_agreement=True)


def _is_wanted(study: Study, options: ReportOptions) -> bool:
    if any(measure.name == AGREEMENT.name for measure in study.measures):
        return False  # a user's metric has the name
    named = {options.measure, *(grid.settle for grid in study.grids)}
    named |= {cell.about.settle for cell in study.cells}
    return AGREEMENT.name in named or any(LABELLED in cell.settings for cell in study.cells)


def _by_reference(study: Study, options: ReportOptions) -> dict[CellResult, list[CellResult]]:
    place_of = Design(study, options).place_of
    cells = (cell for cell in study.cells if not cell.about.question_set)  # a search has its own
    in_order = sorted(cells, key=lambda cell: (place_of(cell), cell.is_pilot))
    found: dict[CellResult, CellResult] = {}
    for own in group_by(in_order, lambda cell: cell.about.data_fingerprint).values():
        by_id = {cell.about.cell_id: cell for cell in own}
        # The study's settings, unlike a record's, call moved data by one path.
        described = [replace(cell.about.cell, settings=cell.settings) for cell in own]
        chosen = references_of(described, options.reference)
        found |= {cell: by_id[chosen[cell.about.cell_id].id] for cell in own}
    return group_by(found, found.__getitem__)


class _Scorer:
    """Scores cells against one reference. Lines are read again, as a study keeps no text."""

    def __init__(self, reference: CellResult, again: CellResult | None) -> None:
        self._reference = reference
        self._lines = _Lines(reference)
        self._again = _Lines(again) if again else None

    def scored(self, cell: CellResult) -> CellResult:
        records = {seed: self._record(cell, record) for seed, record in cell.records.items()}
        scored = replace(cell, records=records)
        scored.label = cell.label
        return scored

    def _record(self, cell: CellResult, record: LoadedRecord) -> LoadedRecord:
        rows, about = record.predictions(), record.about
        others = self._counterparts(cell, rows, about.seed)
        same = [
            lines_agree(row, other, about) if other else None
            for row, other in zip(rows, others, strict=True)
        ]
        if cell is self._reference:
            # Where it has no answer, another cell's answer is a change. So that line has to stay.
            same = [is_same is not False for is_same in same]
        is_lost = record.asked.is_unanswered
        is_known = np.array([other is not None for other in others], dtype=bool)
        is_void = np.array([is_same is None for is_same in same], dtype=bool) & ~is_lost
        scores = np.where(is_lost, np.nan, [AGREEMENT.scale * bool(is_same) for is_same in same])
        answers = record.asked._replace(
            scores=scores,
            controls=scores,
            has_control=np.zeros_like(is_lost),
            is_cut=record.asked.is_cut | [bool(other and other.is_cut) for other in others],
        ).take(is_known & ~is_void)
        answered = answers.answered().scores
        mean = float(answered.mean()) if len(answered) else None
        return replace(
            record,
            answers={**record.answers, AGREEMENT: answers},
            totals=record.totals.model_copy(update={AGREEMENT.name: mean}),
            both_empty=frozenset(rows[at].id for at in np.flatnonzero(is_known & is_void)),
        )

    def _counterparts(
        self, cell: CellResult, rows: Sequence[Prediction], seed: int
    ) -> list[Prediction | Control | None]:
        """What each line is compared with; None where that was not asked."""
        reference = self._reference
        if cell is reference:
            if self._again is None:
                return list(rows)
            repeated = (self._again.find(row.id, seed, any_seed=not cell.k) for row in rows)
            # A second asking that was lost says nothing of the model's noise.
            known = (x if x and x.prediction is not None else None for x in repeated)
            return [
                row if row.prediction is None else x for row, x in zip(rows, known, strict=True)
            ]
        has_controls = cell.label.panel == reference.label.panel and cell.k == reference.k
        any_seed = not (cell.k and reference.k)
        return [
            (row.control if has_controls else None) or self._lines.find(row.id, seed, any_seed)
            for row in rows
        ]


class _Lines:
    """A cell's lines, by question and seed."""

    def __init__(self, cell: CellResult) -> None:
        self._cell = cell

    def find(self, question: str, seed: int, any_seed: bool) -> Prediction | None:
        """`any_seed`: one of the two cells draws nothing, so another seed's line will do."""
        by_seed = self._by_question.get(question, {})
        rows = filter(None, [by_seed.get(seed), *(by_seed.values() if any_seed else ())])
        return min(rows, key=lambda row: row.prediction is None, default=None)

    @cached_property
    def _by_question(self) -> dict[str, dict[int, Prediction]]:
        found: dict[str, dict[int, Prediction]] = {}
        for seed, record in self._cell.records.items():
            for row in record.predictions():
                found.setdefault(row.id, {})[seed] = row
        return found
