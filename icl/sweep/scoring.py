"""From prompts and their completions to the lines of predictions.jsonl and to metrics.json."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from icl.errors import require
from icl.hashing import fingerprint
from icl.prompting.builder import Prompt
from icl.tasks.extraction import extract_prediction
from icl.tasks.short_answer import Metric, score
from icl.text import holds_answer, normalize
from icl.types import Completion, Dataset, Example, Request

UNANSWERED = ("reasoning", "refused")
RESERVED_FIELDS = frozenset(
    """id question answers passage prediction raw finish em f1 logprob k_shown changed copied
    demonstrations in_passage control n unanswered measures controls empty cut_off seconds model
    tokens_prompt tokens_generated tokens_computed served_by sampled dataset perturbation k
    seed""".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Scorer:
    dataset: Dataset
    metrics: Mapping[str, Metric]
    measures: Sequence[str]

    def row(self, prompt: Prompt, completions: Mapping[Request, Completion]) -> dict[str, Any]:
        query, shown, language = prompt.query, prompt.head.shown, self.dataset.language
        completion = completions[prompt.request]
        finishes = [completions[request].finish for request in prompt.requests]
        missing = next((finish for finish in finishes if finish in UNANSWERED), None)
        scored, control = dict.fromkeys(["prediction", *self.measures]), None
        if not missing:
            scored = self._scored(query, prompt.request, completion)
            if prompt.control:
                control = self._scored(query, prompt.control, completions[prompt.control])
        prediction = scored["prediction"] or ""
        said = normalize(prediction, language)
        return {
            "id": query.id,
            "question": query.question,
            "answers": list(query.answers),
            **scored,
            "k_shown": len(shown),
            "control": control,
            "raw": completion.text,
            "finish": missing or completion.finish,
            "changed": prompt.head.changed,
            "demonstrations": [demo.id for demo in shown],
            "copied": bool(said) and any(said == normalize(d.answer, language) for d in shown),
            "in_passage": holds_answer(query.context, prediction, language)
            if query.context
            else None,
            "passage": fingerprint(query.context)[:12] if query.context else query.id,
        }

    def totals(
        self, rows: Sequence[Mapping[str, Any]], completions: Sequence[Completion]
    ) -> dict[str, Any]:
        scored = [row for row in rows if row["prediction"] is not None]
        require(bool(scored), "The model answered none of the questions, so nothing can be scored.")
        scales = {name: 1 if name == "logprob" else 100 for name in self.measures}
        return {
            "n": len(scored),
            **{name: scale * fmean(row[name] for row in scored) for name, scale in scales.items()},
            "k_shown": fmean(row["k_shown"] for row in rows),
            "measures": list(self.measures),
            "unanswered": len(rows) - len(scored),
            "changed": sum(row["changed"] for row in rows)
            / (sum(row["k_shown"] for row in rows) or 1),
            "controls": sum(row["control"] is not None for row in rows),
            "empty": fmean(not row["prediction"] for row in scored),
            "cut_off": fmean(row["finish"] == "length" for row in scored),
            "tokens_prompt": sum(each.tokens_prompt for each in completions),
            "tokens_generated": sum(each.tokens_generated for each in completions),
            "sampled": fmean(each.sampled for each in completions),
            "served_by": sorted({each.served_by for each in completions if each.served_by}),
        }

    def _scored(self, query: Example, request: Request, completion: Completion) -> dict[str, Any]:
        prediction = extract_prediction(completion.text, request)
        return {
            "prediction": prediction,
            **score(prediction, query, self.dataset.language, self.dataset.no_answer),
            **({"logprob": completion.logprob} if "logprob" in self.measures else {}),
            **{name: float(metric(prediction, query)) for name, metric in self.metrics.items()},
        }
