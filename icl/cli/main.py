"""The `icl` command. It imports little, so that Ctrl-C is heeded from its first moment."""

import atexit
import gc
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from icl.sweep.ctrl_c import heeding_ctrl_c


def main() -> None:
    with exiting_on_ctrl_c(), collecting_seldom():
        from icl.cli.configuring.app import run_hydra

        run_hydra(sys.argv[1:])


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """At its usual threshold, the collector takes a fifth of the time of importing and planning."""
    usual = gc.get_threshold()
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # else it searches all of torch again as Python shuts down
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@contextmanager
def exiting_on_ctrl_c() -> Iterator[None]:
    try:
        with heeding_ctrl_c():
            yield
    except KeyboardInterrupt:
        if any(not each.daemon for each in threading.enumerate()[1:]):
            sys.stdout.flush()
            os._exit(130)  # Python would wait for them, as for a model that is still loading
        sys.exit(130)
    finally:
        atexit.register(_exit_at_once_on_ctrl_c)  # the last to be registered is the first to run


def _exit_at_once_on_ctrl_c() -> None:
    """While Python shuts down, KeyboardInterrupt would only print a traceback."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, lambda *_: os._exit(130))
