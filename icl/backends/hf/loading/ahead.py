"""Load a process's first model while its prompts are built."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future

_started: dict[object, Future[object]] = {}


def start(key: object, load: Callable[[], object]) -> None:
    """Loading changes torch's global settings, so it runs beside nothing that uses torch."""
    if "torch" in sys.modules or _started:
        return
    _started[key] = future = Future[object]()

    def run() -> None:
        try:
            load()
        except BaseException as error:
            future.set_exception(error)
        else:
            future.set_result(None)  # the model itself would outlive its turn here

    # The thread ends with its work. An idle one would keep a second team of OpenMP threads.
    threading.Thread(target=run).start()


def wait(key: object) -> None:
    """For whichever model is loading. Only the one who asked for it hears of its failure."""
    for started, future in list(_started.items()):
        error = future.exception()
        del _started[started]
        if error and started == key:
            raise error
