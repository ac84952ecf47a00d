"""The calls to the wandb library."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal
from unittest.mock import patch
from urllib.parse import urlsplit

from icl.tracking.content import Content
from icl.tracking.options import WandbOptions
from icl.tracking.privacy import Values

if TYPE_CHECKING:
    import wandb

START_SECONDS, FINISH_SECONDS = 30.0, 120.0
_LOST_DATA = re.compile(r'"ERROR\S*","msg":"((?:sender|filestream|runupserter|runfiles): [^"\\]*)')
_STAGED_NAME = re.compile(rb"tmp\w{8}")
_BLOCK, _HEADER = 32768, 7  # a .wandb file is a LevelDB log, whose headers can split a name


def has_key() -> bool:
    """Whether W&B's credentials are set up. It neither prompts nor asks the server."""
    with environment(WANDB_MODE="online"):  # `login` looks for no key in another mode
        import wandb

        if wandb.run is not None:  # a notebook's own run, during which `login` always says no
            return not (wandb.run.offline or wandb.run.disabled)
        return wandb.login(prompt=False, verify=False)


def server_name() -> str:
    with environment():
        import wandb

        return urlsplit(wandb.setup().settings.base_url).netloc.rpartition("@")[2]


def runs_folder(output_dir: Path) -> Path:
    """Where wandb makes its own folder."""
    return Path(os.environ.get("WANDB_DIR") or output_dir).resolve()


def remove_unused_tables(output_dir: Path, before: float) -> None:
    """Delete the staged tables that no run needs, such as those of a run that was written anew.

    Those from `before` onward stay, since another process may be logging them.
    """
    needed: set[str] = set()
    for run in runs_folder(output_dir).glob("wandb/*run-*/*.wandb"):
        data = run.read_bytes()
        blocks = (data[at + _HEADER : at + _BLOCK] for at in range(0, len(data), _BLOCK))
        needed.update(map(bytes.decode, _STAGED_NAME.findall(b"".join(blocks))))
    for table in _data_folder(output_dir).glob("artifacts/staging/*"):
        is_ours = _STAGED_NAME.fullmatch(os.fsencode(table.name))
        if is_ours and table.name not in needed and table.stat().st_mtime < before:
            table.unlink()


def default_entity() -> str:
    import wandb

    return wandb.Api(timeout=int(START_SECONDS)).default_entity or ""


def publish(
    content: Content,
    run_id: str,
    mode: Literal["online", "offline"],
    output_dir: Path,
    options: WandbOptions,
    must_exist: bool = False,
) -> None:
    """Log one whole run. Sending an id again continues that run, and makes no second one."""
    staging = _data_folder(output_dir)
    staging.mkdir(parents=True, exist_ok=True)  # else wandb would fall back to a temporary folder
    with environment(WANDB_DATA_DIR=str(staging)), _outside_any_sweep(), _no_defaults():
        import wandb

        run = wandb.init(
            id=run_id,
            mode=mode,
            resume=("must" if must_exist else "allow") if mode == "online" else None,
            reinit="create_new",
            dir=runs_folder(output_dir),
            project=options.project,
            entity=options.entity,
            tags=options.tags
            or [tag for tag in os.environ.get("WANDB_TAGS", "").split(",") if tag],
            name=content.name,
            group=content.group,
            job_type=content.job_type,
            config=dict(content.config),
            settings=_settings(),
        )
        exit_code = 1
        try:  # not `with run`, which prints the traceback of a failure
            tables = {name: _table(rows) for name, rows in content.tables.items() if rows}
            images = {f"figures/{path.stem}": wandb.Image(str(path)) for path in content.figures}
            *earlier, last = content.history or [{}]
            for point in earlier:
                run.log(dict(point))
            run.log({**last, **tables, **images})
            run.summary.update(dict(content.summary))
            exit_code = 0
        finally:
            run.finish(exit_code)
    # When the server refuses part of a run, wandb finishes as usual and tells only its own log.
    own_log = Path(run.settings.log_internal)
    if own_log.exists() and (lost := _LOST_DATA.search(own_log.read_text("utf-8", "replace"))):
        raise ConnectionError(lost[1])


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Set, for a while, what wandb reads only from the environment."""
    variables |= {
        "WANDB_SILENT": "true",
        "WANDB_ERROR_REPORTING": os.environ.get("WANDB_ERROR_REPORTING", "false"),
    }
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)


@contextmanager
def _outside_any_sweep() -> Iterator[None]:
    """Under a W&B agent, wandb would give every run the agent's id, project and config.

    It reads them from the environment once per process, and has no public way to forget them.
    """
    import wandb

    shared = wandb.setup()
    cleared = {"sweep_id": None, "sweep_param_path": None, "launch": False}
    before = {name: getattr(shared.settings, name) for name in cleared}
    sweep_config, shared._sweep_config = shared._sweep_config, None
    try:
        for name, value in cleared.items():
            setattr(shared.settings, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(shared.settings, name, value)
        shared._sweep_config = sweep_config


def _data_folder(output_dir: Path) -> Path:
    """Where wandb keeps tables until they are uploaded."""
    return runs_folder(output_dir) / "wandb" / "data"


def _no_defaults() -> AbstractContextManager[object]:
    """wandb adds the working directory's config-defaults.yaml to each run, and has no switch."""
    return patch("wandb.sdk.wandb_config.Config._load_defaults")


def _settings() -> "wandb.Settings":
    import wandb

    return wandb.Settings(
        init_timeout=START_SECONDS,
        finish_timeout=FINISH_SECONDS,
        finish_timeout_raises=True,
        # Some requests outlast `finish_timeout`, for as long as they are retried.
        x_graphql_timeout_seconds=START_SECONDS / 2,
        x_graphql_retry_max=3,
        silent=True,
        symlink=False,
        # A run is logged after the fact, so this process's console, machine and command line
        # say nothing about it, and the last may hold a secret.
        console="off",
        save_code=False,
        disable_git=True,
        x_disable_meta=True,
        x_disable_stats=True,
        x_disable_machine_info=True,
        x_save_requirements=False,
    )


def _table(rows: Sequence[Values]) -> "wandb.Table":
    import wandb

    # wandb cuts a table at these limits without a word.
    wandb.Table.MAX_ROWS = max(wandb.Table.MAX_ROWS, len(rows))
    wandb.Table.MAX_ARTIFACT_ROWS = max(wandb.Table.MAX_ARTIFACT_ROWS, len(rows))
    columns = list(dict.fromkeys(key for row in rows for key in row))
    data = [[row.get(column) for column in columns] for row in rows]
    try:
        return wandb.Table(columns=list(columns), data=data)
    except TypeError:  # a column of both numbers and text; this costs the table its column types
        return wandb.Table(columns=list(columns), data=data, allow_mixed_types=True)
