"""Where settling has ended, so that a resume on the same files need not replay its looks."""

from icl.cells.job import Assignment
from icl.hashing import fingerprint
from icl.storage.holdings import Holdings, search
from icl.storage.index import recall, remember
from icl.storage.manifest import Stop, read_grids
from icl.storage.spec import SWEEP_WIDE
from icl.sweep.plan import Plan
from icl.sweep.strategies.strategy import Round


def note_settled(plan: Plan, last: Round) -> None:
    """Call it once the manifest has that round, and only if no failure or cap has shaped it."""
    if plan.settings.settle and plan.contents:
        seeds = [(job.cell.id, len(own)) for job, own in last.assignments]
        inputs = _inputs(plan, plan.contents.holdings)
        remember(plan.settings.output_dir, _name(plan), inputs, (seeds, last.stops))


def settled_round(plan: Plan) -> Round | None:
    """The last round, if settling would come to it again without running anything."""
    folder = plan.settings.output_dir
    if not plan.settings.settle:
        return None
    if not (stored := recall(folder, _name(plan), _inputs(plan, search(folder)))):
        return None
    seeds, stops = stored
    asked = [Assignment(plan.jobs[key], tuple(range(count))) for key, count in seeds]
    if plan.unfinished(Assignment(job, job.distinct_seeds(own)) for job, own in asked):
        return None
    return Round(asked, stops={key: Stop(why) for key, why in stops.items()})


def _name(plan: Plan) -> str:
    return f"settled-{fingerprint(plan.settings.settle, sorted(plan.jobs))[:12]}"


def _inputs(plan: Plan, found: Holdings) -> object:
    """The grids are in a fixed order, since a resume makes each of them the latest in turn."""
    settings = plan.settings
    grids = sorted(read_grids(settings.output_dir), key=lambda grid: grid.invocation.overrides)
    shared = [settings.config.get(key) for key in SWEEP_WIDE if key != "output_dir"]
    return found.state(grids), shared, plan.order
