import os
import platform
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

from icl.backends.hf.kernels import library
from icl.backends.hf.loading.kept import write_sealed

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("cc"), reason="it needs Linux and a C compiler"
)


@dataclass
class Machine:
    """A real compiler that counts its work, and sources that are quick to compile."""

    root: Path

    def __post_init__(self):
        self.folder, self.compiler = self.root / "kept", self.root / "cc"
        (self.root / "vectors.h").write_text("enum { ANSWER = 1 };")
        (self.root / "a.c").write_text('#include "vectors.h"\nint answer() { return ANSWER; }')
        self.install("")

    def install(self, flags):
        self.compiler.write_text(f'echo "$@" >> {self.root}/calls; exec cc {flags} "$@"')

    def answer(self):
        return library.load_library(["sh", str(self.compiler)], self.folder).answer()

    def compilations(self):
        return (self.root / "calls").read_text().count(" -o ")

    def kept(self):
        (only,) = self.folder.iterdir()
        return only


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setattr(library, "_SOURCES", tmp_path)
    return Machine(tmp_path)


def test_a_library_is_compiled_once_for_each_source(machine):
    assert (machine.answer(), machine.answer(), machine.compilations()) == (1, 1, 1)
    (machine.root / "vectors.h").write_text("enum { ANSWER = 2 };")
    assert (machine.answer(), machine.compilations()) == (2, 2)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it names x86 CPUs")
def test_nodes_that_share_a_home_keep_one_library_for_each_cpu(machine):
    for cpu in ("core2", "nehalem") * 2:
        machine.install(f"-march={cpu}")
        machine.answer()
    assert machine.compilations() == 2


@pytest.mark.parametrize(
    "damage",
    [
        lambda kept, code: kept.write_bytes(b""),
        lambda kept, code: kept.write_bytes(code[:5000]),
        lambda kept, code: kept.write_bytes(code[:4200] + b"\xff" * 200 + code[4400:]),
        lambda kept, code: write_sealed(kept, b"whole, but no library", 0o600),
    ],
)
def test_a_damaged_library_is_compiled_again_and_replaced(machine, damage):
    machine.answer()
    damage(machine.kept(), machine.kept().read_bytes())
    assert (machine.answer(), machine.answer(), machine.compilations()) == (1, 1, 2)


@pytest.mark.parametrize("opening", ["file", "folder", "owner"])
def test_what_another_user_could_have_written_is_not_loaded(machine, monkeypatch, opening):
    machine.answer()
    if opening == "owner":
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    else:
        (machine.kept() if opening == "file" else machine.folder).chmod(0o770)
    assert (machine.answer(), machine.compilations()) == (1, 2)


def test_a_generous_umask_does_not_prevent_keeping(machine):
    earlier = os.umask(0)
    try:
        assert (machine.answer(), machine.answer(), machine.compilations()) == (1, 1, 1)
    finally:
        os.umask(earlier)


def test_a_folder_that_cannot_be_made_costs_only_time(machine):
    machine.folder = machine.compiler / "kept"
    assert (machine.answer(), machine.answer(), machine.compilations()) == (1, 1, 2)


def test_workers_that_start_at_once_leave_one_whole_library(machine):
    with ThreadPoolExecutor(4) as workers:
        assert list(workers.map(Machine.answer, [machine] * 4)) == [1] * 4
    so_far = machine.compilations()
    assert machine.kept().is_file()
    assert (machine.answer(), machine.compilations()) == (1, so_far)
