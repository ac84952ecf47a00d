"""`python -m icl.study` is `icl-study`."""

import sys

from icl.cli.study import main

if __name__ == "__main__":
    sys.exit(main())
