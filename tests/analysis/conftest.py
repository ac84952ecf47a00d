import pytest

from icl.analysis.loading import load_study
from icl.analysis.options import ReportOptions
from icl.reporting.build import write_report


@pytest.fixture
def report(tmp_path):
    """Builds the report of what a test wrote to `tmp_path`, without figures unless asked."""

    def build(failures=(), **options):
        chosen = ReportOptions(**{"figures": False} | options)
        return write_report(load_study([tmp_path]), tmp_path, chosen, failures)

    return build
