"""Runs the `icl` command again and again, each time with Ctrl-C at a later function call.

    python interrupting.py MOMENTS OVERRIDES...

Each run is a forked process with a folder of its own, which also gets its output and exit status.
"""

import itertools
import os
import signal
import sys
from pathlib import Path

from icl.cli.main import main
from tests.scripted import command


def run_interrupted(folder, overrides, moment):
    """The number of function calls in the run, if `moment` never came."""
    sys.argv, calls = command(folder, *overrides)[1:], itertools.count()

    def count_call(frame, event, argument):
        if event == "call" and next(calls) == moment:
            (folder / "finished").write_text("\n".join(map(str, folder.rglob("metrics.json"))))
            signal.raise_signal(signal.SIGINT)

    sys.setprofile(count_call)
    main()
    sys.setprofile(None)
    return next(calls)


def in_a_fork(folder, overrides, moment):
    folder.mkdir()
    if (child := os.fork()) == 0:
        output = os.open(folder / "output", os.O_WRONLY | os.O_CREAT)
        os.dup2(output, 1)
        os.dup2(output, 2)
        (folder / "calls").write_text(str(run_interrupted(folder, overrides, moment)))
        sys.exit(0)
    (folder / "status").write_text(str(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])))


if __name__ == "__main__":
    moments, overrides = int(sys.argv[1]), sys.argv[2:]
    run_interrupted(Path("imports").absolute(), overrides, None)
    in_a_fork(Path("whole").absolute(), overrides, None)
    total = int(Path("whole/calls").read_text())
    for number in range(moments):
        in_a_fork(Path(f"at{number}").absolute(), overrides, total * (number + 0.5) // moments)
