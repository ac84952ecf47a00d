"""`python -m icl.report` is `icl-report`."""

import sys

from icl.cli.report import main

if __name__ == "__main__":
    sys.exit(main())
