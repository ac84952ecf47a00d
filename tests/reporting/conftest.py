from tests.analysis.conftest import report  # noqa: F401
