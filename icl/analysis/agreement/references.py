"""Which cell each cell's predictions are compared with. A plan and a report choose alike."""

from collections.abc import Iterator, Sequence

from icl.analysis.cells import group_by
from icl.analysis.comparisons import GROUPS
from icl.analysis.labels import group_of, has_settings, without
from icl.analysis.options import parse_selector
from icl.types import GOLD, NO_DEMOS, Cell

ASKING = "asking"  # a cell has this setting if it puts another's prompts to the model again


def references_of(cells: Sequence[Cell], selector: str | None) -> dict[str, Cell]:
    """By cell id. `cells` are in the order of typing, and `selector` is `report.reference`."""
    wanted = parse_selector(selector or "")
    names_a_model = any(group_of(key) in ("model", "cell_id") for key in wanted)
    found: dict[str, Cell] = {}
    for peers in _peers(cells, across_models=names_a_model):
        firsts = [cell for cell in peers if ASKING not in cell.settings] or peers
        named = [cell for cell in firsts if has_settings(cell, wanted)]
        found |= dict.fromkeys((cell.id for cell in peers), _fullest(named or firsts))
    return found


def is_asking_of(cell: Cell, first: Cell) -> bool:
    """Whether it puts that cell's prompts to the model again."""
    is_alike = without(cell.settings, ASKING, "limit") == without(first.settings, "limit")
    return ASKING in cell.settings and is_alike


def _peers(cells: Sequence[Cell], across_models: bool) -> Iterator[list[Cell]]:
    """The cells of one task and data. Each model has its own, unless only the model varies."""

    def data_and_task(cell: Cell) -> tuple[str, object]:
        rest = without(cell.settings, *GROUPS, "k", "perturbation", "limit", ASKING)
        return rest, cell.settings.get("task")

    def model(cell: Cell) -> str:
        return without({k: v for k, v in cell.settings.items() if group_of(k) == "model"})

    for peers in group_by(cells, data_and_task).values():
        alike = group_by(peers, lambda cell: (model(cell), cell.settings["k"])).values()
        ways = ({without(cell.settings, "limit", ASKING) for cell in own} for own in alike)
        if across_models or all(len(own) == 1 for own in ways):
            yield peers
        else:
            yield from group_by(peers, model).values()


def _fullest(cells: Sequence[Cell]) -> Cell:
    """Of the first variant, the unperturbed cell with the most demonstrations."""

    def variant(cell: Cell) -> str:
        return without(cell.settings, "k", "perturbation", "selection", "limit")

    def fullness(cell: Cell) -> tuple[bool, bool, int]:
        name = cell.settings["perturbation"]
        return name == GOLD, name == NO_DEMOS, cell.settings["k"]

    return max((cell for cell in cells if variant(cell) == variant(cells[0])), key=fullness)
