"""Typed settings from overrides, through the real configuration."""

from functools import cache

import hydra

from icl.cells import building
from icl.cli.configuring.overrides import CONF, prepare
from icl.cli.configuring.resolving import to_spec


@cache
def settings_of(*overrides):
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        config = hydra.compose("config", prepare(overrides), return_hydra_config=True)
        return building.settings_of(to_spec(config, config.hydra))


def options_of(group):
    return sorted(path.stem for path in (CONF / group).glob("[!_]*.yaml"))


def perturbation_of(name, *settings):
    return settings_of(
        f"perturbation={name}", *(f"perturbation.{s}" for s in settings)
    ).perturbation
