"""The policies that a sweep can follow. Each is one module, which is found by itself."""

import inspect
import pkgutil
from collections.abc import Iterator
from dataclasses import fields
from importlib import import_module
from typing import Any

from icl.cells.settings import JobSettings
from icl.errors import UserError, did_you_mean, require
from icl.sweep.strategies.fixed import Fixed
from icl.sweep.strategies.strategy import Strategy

__all__ = ["Strategy", "strategy_for"]


def strategy_for(settings: JobSettings) -> Strategy:
    known = {*(each.name for each in fields(JobSettings)), "data_dir"} - {"spec"}
    for module in pkgutil.iter_modules(__path__):
        # The built-in ones are named after their keys, and searches are slow to import.
        if settings.config.get(module.name) or settings.config.keys() - known:
            import_module(f"{__name__}.{module.name}")
    by_key = {kind.key: kind for kind in _kinds(Strategy) if kind is not Fixed}
    known |= by_key.keys()
    for key in settings.config.keys() - known:
        raise UserError(f"Unknown key {key}. {did_you_mean(key, known)}")
    chosen = [key for key in sorted(by_key) if settings.config.get(key)]
    require(len(chosen) < 2, f"{' and '.join(chosen)} each choose what to ask. Give one of them.")
    return by_key[chosen[0]](settings) if chosen else Fixed(settings)


def _kinds(base: type) -> Iterator[type[Strategy]]:
    kinds: list[Any] = base.__subclasses__()
    for kind in kinds:
        yield from _kinds(kind) if inspect.isabstract(kind) else [kind]
