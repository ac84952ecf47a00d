"""A user's metric is a share from 0 to 1, unless one of its values shows that it is not."""

from collections.abc import Sequence
from dataclasses import replace

from icl.analysis.answers import LoadedRecord
from icl.tasks.catalogue import BUILT_IN
from icl.tasks.measure import Measure, Unit

_ROUNDING = 1e-6


def in_their_units(records: Sequence[LoadedRecord]) -> list[LoadedRecord]:
    """One value decides for the whole study, so that all of its cells share a scale."""
    plain = {
        measure
        for record in records
        for measure, answers in record.answers.items()
        if measure.unit is Unit.POINTS and measure is not BUILT_IN.get(measure.name)
        if (abs(answers.scores - measure.scale / 2) > measure.scale / 2 + _ROUNDING).any()
    }
    return [
        _rescaled(record, plain) if plain & record.answers.keys() else record for record in records
    ]


def _rescaled(record: LoadedRecord, plain: set[Measure]) -> LoadedRecord:
    answers, means = {}, {}
    for measure, own in record.answers.items():
        if measure in plain:
            scale, mean = measure.scale, record.totals.further.get(measure.name)
            means[measure.name] = None if mean is None else mean / scale
            own = own._replace(scores=own.scores / scale, controls=own.controls / scale)
            measure = replace(measure, unit=Unit.PLAIN)
        answers[measure] = own
    return replace(record, answers=answers, totals=record.totals.model_copy(update=means))
