"""The calls to the wandb library."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal
from urllib.parse import urlsplit

from icl.credentials import hidden
from icl.storage.garbage import without_collecting
from icl.tracking.content import Content
from icl.tracking.options import WandbOptions
from icl.tracking.privacy import Values

if TYPE_CHECKING:
    import wandb

START_SECONDS, FINISH_SECONDS = 30.0, 120.0
_LOST_DATA = re.compile(r'"ERROR\S*","msg":"((?:sender|filestream|runupserter|runfiles): [^"\\]*)')
_NOT_INHERITED = (
    *("run_name", "run_tags", "run_notes", "resume", "resume_from", "fork_from"),
    *("sweep_id", "sweep_param_path"),
)
_STAGED_NAME = re.compile(rb"tmp\w{8}")
_BLOCK, _HEADER = 32768, 7  # a .wandb file is a LevelDB log, whose headers can split a name
_SAGEMAKER = "/opt/ml/input/config/hyperparameters.json"


class NoSuchRun(Exception):
    """The run that was to be continued is not on the server."""


def may_have_key() -> bool:
    """False only if all places where wandb looks for a key are empty. It is slow to import."""
    names = ("WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE", "WANDB_SETTINGS_SYSTEM")
    if "wandb" in sys.modules or any(map(os.environ.get, (*names, "SM_TRAINING_ENV"))):
        return True
    config = os.environ.get("WANDB_CONFIG_DIR") or "~/.config/wandb"
    roots = {".", *filter(None, map(os.environ.get, ("WANDB_DIR", "WANDB_ROOT_DIR")))}
    files = [os.environ["NETRC"]] if os.environ.get("NETRC") else ["~/.netrc", "~/_netrc"]
    files += [f"{root}/{name}/settings" for root in roots for name in ("wandb", ".wandb")]
    files += [f"{config}/settings", _SAGEMAKER]
    return any(os.path.exists(os.path.expanduser(file)) for file in files)


def has_key() -> bool:
    """Whether W&B's credentials are set up. It neither prompts nor asks the server."""
    with environment(WANDB_MODE="online"):  # `login` looks for no key in another mode
        import wandb

        if wandb.run is not None:  # a notebook's own run, during which `login` always says no
            return not (wandb.run.offline or wandb.run.disabled)
        return wandb.login(prompt=False, verify=False)


def is_switched_off() -> bool:
    """Whether `wandb offline` or `wandb disabled` has been typed, and no variable overrules it."""
    if os.environ.get("WANDB_MODE"):
        return False
    with environment():
        import wandb

        mode = wandb.setup().settings.read_system_settings().all().get("mode")
    return mode in ("offline", "dryrun", "disabled")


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
    with environment(WANDB_DATA_DIR=str(staging)), _without_inheritance(), _no_defaults():
        import wandb

        try:
            run = wandb.init(
                id=run_id,
                mode=mode,
                resume=("must" if must_exist else "allow") if mode == "online" else None,
                reinit="create_new",
                dir=runs_folder(output_dir),
                project=options.project,
                entity=options.entity,
                tags=options.tags or None,
                notes=hidden(options.notes),
                name=content.name,
                group=content.group,
                job_type=content.job_type,
                config=dict(content.config),
                settings=_settings(),
            )
        except wandb.errors.UsageError as error:
            if must_exist and "resume" in str(error):  # wandb has no class for this
                raise NoSuchRun(run_id) from error
            raise
        exit_code = 1
        try:  # not `with run`, which prints the traceback of a failure
            tables = {name: _table(rows) for name, rows in content.tables().items() if rows}
            images = {f"figures/{path.stem}": wandb.Image(str(path)) for path in content.figures}
            *earlier, last = content.history or [{}]
            for point in earlier:
                run.log(dict(point))
            if step := {**last, **tables, **images}:
                run.log(step)
            for path in content.files:
                run.save(path.absolute(), path.absolute().parents[1], policy="now", glob=False)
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
def _without_inheritance() -> Iterator[None]:
    """wandb would give every run the name, tags and so on of its variables, or of a W&B agent.

    It reads them from the environment once per process, and has no public way to forget them.
    """
    with without_collecting():
        import wandb

    shared = wandb.setup()
    cleared = {**dict.fromkeys(_NOT_INHERITED), "launch": False}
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
    from unittest.mock import patch  # it imports asyncio, which is slow

    return patch("wandb.sdk.wandb_config.Config._load_defaults")


def _settings() -> "wandb.Settings":
    import wandb

    def seconds(variable: str, default: float) -> float:
        return float(os.environ.get(variable) or default)

    return wandb.Settings(
        init_timeout=seconds("WANDB_INIT_TIMEOUT", START_SECONDS),
        finish_timeout=seconds("WANDB_FINISH_TIMEOUT", FINISH_SECONDS),
        finish_timeout_raises=True,
        # Some requests outlast `finish_timeout`, for as long as they are retried.
        x_graphql_timeout_seconds=seconds("WANDB_HTTP_TIMEOUT", START_SECONDS / 2),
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
