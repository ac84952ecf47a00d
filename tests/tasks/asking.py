"""A task's prompts and scores, without a sweep."""

from icl.cells.scoring import Scorer
from icl.prompting.builder import PromptBuilder
from icl.tasks.measure import LOGPROB
from tests.options import settings_of


def builder_of(*overrides, dataset=None, chat=False, window=None):
    chosen = settings_of(*overrides)
    return PromptBuilder(
        dataset=dataset or chosen.dataset.load(chosen.task.shape),
        task=chosen.task,
        selection=chosen.selection,
        perturbation=chosen.perturbation,
        format=chosen.prompt,
        k=chosen.k,
        window=window,
        chat=chat,
        logprob=chosen.logprob,
    )


def scorer_of(builder):
    measures = [*builder.task.measures(builder.dataset), *[LOGPROB] * builder.logprob]
    return Scorer(builder.dataset, builder.task, measures)


def scored(builder, reply, queries=None, seed=0):
    """The prompts and their lines. `reply` makes a completion from a request."""
    prompts = builder.build(queries or builder.dataset.questions, seed)
    replies = {request: reply(request) for prompt in prompts for request in prompt.requests}
    return prompts, [scorer_of(builder).row(prompt, replies) for prompt in prompts]
