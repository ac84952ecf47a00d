"""Write `dataset=sample_large` from the patterns in large_sample.yaml: `python THIS [FOLDER]`."""

import json
import random
import re
import sys
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any

import yaml

PASSAGES = {"train": 50, "eval": 300}
QUESTIONS_PER_PASSAGE = 4
LENGTHS = range(25, 46)  # of a passage, in words
NUMBERS = {
    "year": range(1700, 1930),
    "recent": range(1950, 2020),
    "number": range(14, 90),
    "age": range(55, 96),
    "hundreds": range(150, 950, 10),
}
FIELD = re.compile(r"\{(\w+)\}")
HERE = Path(__file__).parent

Words = dict[str, list[str]]


def draw(kind: str, words: Words, rng: random.Random) -> str:
    if kind == "person":
        return f"{rng.choice(words['first'])} {rng.choice(words['last'])}"
    if kind == "place":
        return rng.choice(words["place_start"]) + rng.choice(words["place_end"])
    return str(rng.choice(NUMBERS[kind]) if kind in NUMBERS else rng.choice(words[kind]))


def passage(pattern: dict[str, Any], name: str, words: Words, rng: random.Random) -> dict[str, Any]:
    sentences, questions = [pattern["opening"].format(name=name)], []
    for fact in rng.sample(pattern["facts"], QUESTIONS_PER_PASSAGE):
        sentence, question = fact.split(" | ")
        [kind] = FIELD.findall(sentence)
        answer = draw(kind, words, rng)
        sentences.append(FIELD.sub(answer, sentence))
        questions.append({"question": question.format(name=name), "answers": [answer]})
    return {"context": " ".join(sentences), "qas": questions}


def passages(patterns: list[dict[str, Any]], words: Words) -> Iterator[dict[str, Any]]:
    """The patterns in turn. Each passage has a subject of its own, so no question recurs."""
    rng, names = random.Random(0), set()
    for number in count():
        pattern = patterns[number % len(patterns)]
        while True:
            name = FIELD.sub(lambda found: draw(found[1], words, rng), pattern["name"])
            made = passage(pattern, name, words, rng)
            gives_away = any(each["answers"][0] in name for each in made["qas"])
            if name not in names and not gives_away and len(made["context"].split()) in LENGTHS:
                break
        names.add(name)
        yield made


def write(folder: Path) -> None:
    source = yaml.safe_load((HERE / "large_sample.yaml").read_text(encoding="utf-8"))
    words = {kind: text.split() for kind, text in source["words"].items()}
    made = passages(source["patterns"], words)
    folder.mkdir(exist_ok=True)
    for split, size in PASSAGES.items():
        lines, numbers = [], count(1)
        for each in islice(made, size):
            qas = [{"id": f"large-{split}-{next(numbers):04}", **qa} for qa in each["qas"]]
            lines.append(json.dumps(each | {"qas": qas}) + "\n")
        (folder / f"{split}.jsonl").write_bytes("".join(lines).encode())


if __name__ == "__main__":
    write(Path(sys.argv[1]) if sys.argv[1:] else HERE.parent / "icl/assets/sample/large")
