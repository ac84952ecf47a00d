"""Which sample each request asks for. The cache holds one answer for each."""

from dataclasses import replace

from icl.hashing import generator
from icl.prompting.builder import Prompt
from icl.types import Request


def sample_number(repeat: int, asking: int) -> int:
    """`repeat` is the seed for a model that samples, and 0 for any other.

    A later asking gets numbers far from the seeds, whose samples belong to the first.
    """
    return generator("asking", asking, repeat).getrandbits(31) if asking else repeat


def numbered(prompts: list[Prompt], repeat: int, asking: int) -> list[Prompt]:
    if not (repeat or asking):
        return prompts
    # A likelihood is not drawn, so all seeds share it.
    written, scored = sample_number(repeat, asking), sample_number(0, asking)

    def with_sample(request: Request) -> Request:
        return replace(request, sample=written if request.generate else scored)

    return [
        replace(
            prompt,
            own_requests=list(map(with_sample, prompt.own_requests)),
            control_requests=list(map(with_sample, prompt.control_requests)),
        )
        for prompt in prompts
    ]
