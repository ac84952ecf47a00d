"""Panels that differ only in their model, prompt format, selection or task's method."""

from collections.abc import Iterator
from typing import NamedTuple

from icl.analysis.cells import CellResult, Panel, Study, group_by
from icl.analysis.labels import assignment, group_of, without

GROUPS = {"model": "models", "prompt": "prompt formats", "selection": "selections"}
GROUPS |= {"task": "methods"}


class Variants(NamedTuple):
    group: str
    setting: str  # what the panels have in common
    panels: dict[str, Panel]  # by the name of the variant
    k: int  # the largest that all of them have

    def cells(self) -> dict[str, dict[str, CellResult]]:
        """The cells at `k`, by perturbation and variant."""
        found: dict[str, dict[str, CellResult]] = {}
        for variant, panel in self.panels.items():
            for cell in panel.all_cells:
                if cell.k in (0, self.k):
                    found.setdefault(cell.label.perturbation, {})[variant] = cell
        return found


def find_variants(study: Study) -> Iterator[Variants]:
    for group in GROUPS:
        keyed = [
            (without(p.any_cell.settings, "k", "perturbation", group), p) for p in study.panels
        ]
        for peers in group_by(keyed, lambda pair: pair[0]).values():
            panels = [panel for _, panel in peers]
            ks = set.intersection(*({cell.k for cell in panel.cells} or {0} for panel in panels))
            if len(panels) > 1 and ks:
                named = {_name(panel.any_cell, group): panel for panel in panels}
                yield Variants(group, _setting(panels[0].any_cell, group), named, max(ks))


def _name(cell: CellResult, group: str) -> str:
    own = [
        assignment(key.removeprefix(f"{group}."), value)
        for key, value in cell.label.varying.items()
        if key.startswith(f"{group}.")
    ]
    return " ".join([str(cell.settings.get(group, "default")), *own])


def _setting(cell: CellResult, group: str) -> str:
    names = [str(cell.settings[key]) for key in ("model", "dataset") if key != group]
    others = [
        assignment(key, value)
        for key, value in cell.label.varying.items()
        if group_of(key) not in (group, "perturbation")
    ]
    return ", ".join([" on ".join(names), *others])
