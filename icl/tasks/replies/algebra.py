"""Whether two formulas are equal, as math-verify says within limits of time and memory.

It works in a process of its own. Its time-outs are signals, which a worker's thread cannot use,
and only killing a process ends the working out of a number such as 9^{9^{9^9}}.
"""

import atexit
import json
import logging
import os
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import psutil

from icl.errors import UserError

log = logging.getLogger(__name__)

SECONDS = 5.0  # math-verify's own limit. It is processor time, so a busy machine scores the same.
_BYTES = 1 << 30
_PROGRAM = Path(__file__).with_name("algebra_process.py")


class _Process:
    def __init__(self) -> None:
        self._child = subprocess.Popen(
            [sys.executable, "-P", str(_PROGRAM)],  # -P: our modules must not shadow the library's
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            env=os.environ | {"PYTHONHASHSEED": "0"},  # sympy goes through sets of symbols
            start_new_session=True,  # Ctrl-C is for the sweep, which may still want its scores
        )
        if not (pid := self._read()):
            self.close()
            raise UserError(
                "math-verify, which compares formulas, did not start. To see why, run: "
                f"{sys.executable} -c 'import math_verify'"
            )
        self._usage = psutil.Process(int(pid))

    def ask(self, question: object) -> bool | None:
        """None if it went beyond a limit or crashed. It is then of no more use."""
        deadline = self._seconds() + SECONDS
        print(json.dumps(question), file=self._child.stdin, flush=True)
        with ThreadPoolExecutor(1) as reader:
            line = reader.submit(self._read)
            try:
                self._watch(line, deadline)
            finally:
                if is_late := not line.done():
                    self._child.kill()
        return None if is_late or not line.result() else bool(json.loads(line.result()))

    def is_alive(self) -> bool:
        return self._child.poll() is None

    def close(self) -> None:
        self._child.kill()
        self._child.communicate()

    def _watch(self, line: Future[str], deadline: float) -> None:
        with suppress(psutil.NoSuchProcess):
            while not wait([line], timeout=0.05).done:
                if self._seconds() > deadline or self._usage.memory_info().rss > _BYTES:
                    return

    def _seconds(self) -> float:
        return float(sum(self._usage.cpu_times()[:2]))

    def _read(self) -> str:
        assert self._child.stdout
        return self._child.stdout.readline()


_idle: list[_Process] = []  # at most one, kept because sympy takes a second to import
_turn = threading.Lock()


@lru_cache(maxsize=1 << 16)
def is_same_formula(formula: str, gold: str, has_units: bool) -> bool:
    """Both are LaTeX. With `has_units`, letters such as the m of "5m" are left out as units."""
    with _turn:
        process = _idle.pop() if _idle else None
        if process is None or not process.is_alive():
            process = _Process()
        verdict = None
        try:
            verdict = process.ask([formula, gold, has_units])
        finally:
            if verdict is None:
                process.close()
            else:
                _idle.append(process)
    if verdict is None:
        log.warning("%.60r is too costly to compare with %.60r, and is wrong.", formula, gold)
    return bool(verdict)


@atexit.register
def _close() -> None:
    while _idle:
        _idle.pop().close()
