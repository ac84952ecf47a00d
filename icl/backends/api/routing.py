"""OpenRouter, which hands each request to one of a model's providers.

Left to itself it spreads requests over them, and drops the parameters that a provider lacks.
"""

from collections.abc import Collection

from icl.backends.api.bodies import Body

# Its error names no parameter, so they are given up in this order: the least missed first.
_DISPENSABLE = (
    {"repetition_penalty"},
    {"frequency_penalty", "presence_penalty"},
    {"stop"},
    {"temperature"},
)


def routed(body: Body, provider: str | None) -> Body:
    """The body for that provider, or else for the cheapest, which every worker finds alike."""
    own = body.get("provider") or {}
    wishes = {"require_parameters": True} | own
    if len(own.get("only") or own.get("order") or ()) == 1:
        wishes = {"allow_fallbacks": False} | wishes
    elif provider:
        wishes |= {"order": [provider], "only": [provider], "allow_fallbacks": False}
    elif "order" not in own and not body["model"].endswith((":nitro", ":exacto")):
        wishes = {"sort": "price"} | wishes
    # Most providers declare the limit under this name alone.
    names = {"max_completion_tokens": "max_tokens"}
    return {names.get(name, name): value for name, value in body.items()} | {"provider": wishes}


def next_to_leave_out(ours: Collection[str], listed: Collection[str]) -> set[str]:
    """Of our own parameters, some that no provider may take. `listed` are those that any takes."""
    steps = [step.intersection(ours) for step in _DISPENSABLE]
    unlisted = set[str]().union(*steps).difference(listed) if listed else set()
    return next(filter(None, (unlisted, *steps)), set())
