"""Reads offline W&B runs back from the files that `wandb sync` would upload."""

import json
import struct
from dataclasses import dataclass, field
from pathlib import Path

from wandb.proto.wandb_internal_pb2 import Record


@dataclass
class OfflineRun:
    folder: Path
    id: str = ""
    name: str = ""
    group: str = ""
    job_type: str = ""
    project: str = ""
    entity: str = ""
    tags: tuple = ()
    exit_code: int | None = None
    config: dict = field(default_factory=dict)
    summary: dict = field(default_factory=dict)  # the last logged values, then those set directly
    history: list = field(default_factory=list)
    staged: list = field(default_factory=list)  # the files of its artifacts

    def table(self, name):
        stored = json.loads((self.folder / "files" / self.summary[name]["path"]).read_bytes())
        return [dict(zip(stored["columns"], row, strict=True)) for row in stored["data"]]


def read_runs(output_dir, job_type=None):
    """The offline runs of a study: all, or those of the job type "cell" or "summary"."""
    runs = map(_read_run, sorted(Path(output_dir).glob("wandb/offline-run-*/*.wandb")))
    return [run for run in runs if job_type in (None, run.job_type)]


def _read_run(path):
    run = OfflineRun(path.parent)
    for record in _records(path.read_bytes()):
        match record.WhichOneof("record_type"):
            case "run":
                run.id, run.name = record.run.run_id, record.run.display_name
                run.group, run.job_type = record.run.run_group, record.run.job_type
                run.project, run.entity = record.run.project, record.run.entity
                run.tags = tuple(record.run.tags)
                run.config |= _values(record.run.config.update)
            case "history":
                run.history.append(_values(record.history.item))
                run.summary |= run.history[-1]
            case "summary":
                run.summary |= _values(record.summary.update)
            case "artifact":
                run.staged += [Path(file.local_path) for file in record.artifact.manifest.contents]
            case "exit":
                run.exit_code = record.exit.exit_code
    return run


def _values(items):
    values = {}
    for item in items:
        *parents, last = item.nested_key or [item.key]
        level = values
        for parent in parents:
            level = level.setdefault(parent, {})
        level[last] = json.loads(item.value_json)
    return values


def _records(data):
    """A .wandb file is a LevelDB log: records in pieces that never cross a 32 KiB block."""
    header, block, ends_record = struct.Struct("<IHB"), 32768, (1, 4)
    position, pieces = 7, b""
    while position + header.size <= len(data):
        if (left := block - position % block) < header.size:
            position += left
            continue
        _, length, kind = header.unpack_from(data, position)
        position += header.size + length
        pieces += data[position - length : position]
        if kind in ends_record:
            yield Record.FromString(pieces)
            pieces = b""
