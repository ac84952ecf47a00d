"""The callback that conf/config.yaml names."""

from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from icl.cli.keys import hide_keys
from icl.cli.mistakes import exiting_on_mistakes
from icl.cli.typed import to_settings
from icl.cli.user_modules import import_from_config_dirs
from icl.errors import require
from icl.sweep import terminal
from icl.sweep.plan import require_writable


class Preflight(Callback):
    """Runs before Hydra writes its copy of the overrides, which may hold what must be refused."""

    def on_run_start(self, config: DictConfig, **kwargs: Any) -> None:
        hide_keys(config)
        import_from_config_dirs(config.hydra)
        with exiting_on_mistakes():  # Hydra would turn an exception into a warning, and go on
            require(not config.hydra.sweeper.get("params"), "This experiment is a grid: add -m.")
            settings = to_settings(config, config.hydra)
            terminal.note(f"Checking the study {settings.study} ...")
            require_writable(settings.output_dir)

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        hide_keys(config)
        import_from_config_dirs(config.hydra)
