"""Ctrl-C, remembered.

Python raises KeyboardInterrupt wherever it happens to be. A library that cleans up after itself
there may raise another error in its place, as OmegaConf does, or swallow it. So whether the user
interrupted is read from the signal's handler, and never from the type of an exception.
"""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _Handler:
    def __init__(self) -> None:
        self.was_called = False
        self.usual_hook = sys.unraisablehook

    def __call__(self, *_: object) -> None:
        self.was_called = True
        raise KeyboardInterrupt

    def show_unraisable(self, fault: "sys.UnraisableHookArgs") -> None:
        """In a finalizer, Python swallows the interrupt and would print its traceback."""
        if not self.was_called or not isinstance(fault.exc_value, KeyboardInterrupt):
            self.usual_hook(fault)


@contextmanager
def heeding_ctrl_c() -> Iterator[None]:
    """After an interrupt, whatever leaves this block leaves it as KeyboardInterrupt."""
    is_usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    is_ours = is_usual and threading.current_thread() is threading.main_thread()
    handler = _Handler()
    if is_ours:
        sys.unraisablehook = handler.show_unraisable
        signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        interrupted = was_interrupted()
        if is_ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            sys.unraisablehook = handler.usual_hook
        if interrupted:
            raise KeyboardInterrupt from None


def was_interrupted() -> bool:
    handler = signal.getsignal(signal.SIGINT)
    return isinstance(handler, _Handler) and handler.was_called


def raise_if_interrupted() -> None:
    if was_interrupted():
        raise KeyboardInterrupt
