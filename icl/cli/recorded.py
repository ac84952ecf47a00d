"""The report's options for a command that is given only a study's folder."""

from icl.analysis.cells import Study
from icl.analysis.loading import fitted_options, recorded_options
from icl.analysis.options import ReportOptions


def own_options(study: Study) -> ReportOptions:
    """Those of its last sweep, which may have ended before any cell had its leading measure."""
    return fitted_options(ReportOptions(**recorded_options(study)), study)
