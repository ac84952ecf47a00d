"""A metric of your own: icl --config-dir examples +metrics.contains=contains.contains"""

from icl import Example


def contains(prediction: str, example: Example) -> float:
    return float(any(answer.lower() in prediction.lower() for answer in example.answers))
