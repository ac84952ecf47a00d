"""From prompts and their completions to the lines of predictions.jsonl and to metrics.json."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from icl.hashing import fingerprint
from icl.prompting.builder import Head, Prompt
from icl.storage.schema import Control, Prediction, Totals
from icl.storage.snapshots import who_served
from icl.tasks.catalogue import RESERVED_NAMES
from icl.tasks.measure import LOGPROB, Answer, Measure
from icl.tasks.task import IS_JSON, Question, Task
from icl.text import holds_answer, normalize
from icl.types import Completion, Dataset, Demonstration, Example, Request

UNANSWERED = ("reasoning", "refused")
# A user's metric gets a field in both files and a column in the tables, so these names are taken.
RESERVED_FIELDS = frozenset(
    {*Prediction.model_fields, *Totals.model_fields, *RESERVED_NAMES}
    | {"model", "dataset", "perturbation", "k", "seed"}
)


@dataclass(frozen=True)
class Scorer:
    dataset: Dataset
    task: Task
    measures: Sequence[Measure]

    def row(self, prompt: Prompt, completions: Mapping[Request, Completion]) -> Prediction:
        query, shown = prompt.query, prompt.head.shown

        def scored_with(head: Head, requests: Sequence[Request]) -> dict[str, Any]:
            question = Question(query, self.dataset, requests, head.page.words)
            replies = [completions[request] for request in requests]
            is_cut = self._cut_mark(replies[0], requests[0])
            return self._scored(self.task.answer(question, replies)) | is_cut

        reply = completions[prompt.request]
        finishes = [completions[request].finish for request in prompt.requests]
        missing = next((finish for finish in finishes if finish in UNANSWERED), None)
        scored: dict[str, Any] = {"prediction": None, **self._no_scores(), "raw": reply.text}
        control = None
        if not missing:
            scored = scored_with(prompt.head, prompt.own_requests)
            if prompt.control_requests:
                control = Control(**scored_with(prompt.gold_head, prompt.control_requests))
        return Prediction(
            id=query.id,
            question=query.question,
            answers=list(query.answers),
            **scored,
            k_shown=len(shown),
            control=control,
            finish=missing or reply.finish,
            changed=prompt.head.changed,
            is_idle=prompt.head.is_idle,
            demonstrations=[demo.id for demo in shown],
            copied=self.is_copied(scored["prediction"], shown),
            in_passage=self._is_in_passage(query, scored["prediction"] or ""),
            passage=passage_key(query),
        )

    def totals(self, rows: Sequence[Prediction], completions: Sequence[Completion]) -> Totals:
        answered = [row for row in rows if row.prediction is not None]
        served_by, answered_at = who_served(completions)
        return Totals(
            n=len(answered),
            **self._means(answered),
            **self._facts(answered),
            k_shown=fmean(row.k_shown for row in rows),
            measures=[measure.name for measure in self.measures],
            unanswered=len(rows) - len(answered),
            changed=sum(row.changed for row in rows) / (sum(row.k_shown for row in rows) or 1),
            controls=sum(row.control is not None for row in rows),
            empty=_share(not row.prediction for row in answered),
            cut_off=_share(row.finish == "length" for row in answered),
            cut=sum(row.is_cut for row in answered),
            tokens_prompt=sum(each.tokens_prompt for each in completions),
            tokens_cached=sum(each.tokens_cached for each in completions),
            tokens_generated=sum(each.tokens_generated for each in completions),
            sampled=fmean(each.sampled for each in completions),
            served_by=served_by,
            answered_at=answered_at,
        )

    def warnings(
        self, rows: Sequence[Prediction], totals: Totals, is_chat: bool, k: int
    ) -> list[str]:
        """What looks odd in one seed's answers. Each reads on from "MODEL on DATASET: "."""
        answered = [row for row in rows if row.prediction is not None]
        if odd := [
            row.raw for row in answered if self.task.json_field and not row.further[IS_JSON]
        ]:
            return [
                f"{len(odd)} of one seed's {len(answered)} replies are not JSON with the field "
                f"'{self.task.field}', and count as wrong. One is: {odd[0]!r:.120}"
            ]
        return self.task.warnings(answered, self.dataset, is_chat, k)

    def rescored_row(self, row: Prediction, query: Example, request: Request) -> Prediction:
        """A stored line, read and scored again from its `raw`. Other measures keep their values.

        `request` is the query's without demonstrations, for its stop strings and its label.
        """
        question = Question(query, self.dataset, [request])

        def again(stored: Prediction | Control) -> dict[str, Any]:
            fields = stored.as_stored()
            # A control does not store how it ended.
            finish = fields.get("finish", "length" if stored.is_cut else "stop")
            reply = Completion(stored.raw, finish, fields.get(LOGPROB.name))
            fields.pop("is_cut", None)
            scored = self._scored(self.task.answer_again(question, reply, fields))
            scored |= self._cut_mark(reply, request)
            return fields | {key: value for key, value in scored.items() if key != "raw"}

        if row.prediction is None:
            return Prediction(**self._no_scores() | row.as_stored())
        fields = again(row)
        fields["control"] = row.control and again(row.control)
        if fields["prediction"] != row.prediction and query.context:
            fields["in_passage"] = self._is_in_passage(query, fields["prediction"])
        return Prediction(**fields)

    def rescored_totals(self, rows: Sequence[Prediction], stored: Totals) -> Totals:
        """The means of rescored lines. The cost stays what it was."""
        answered = [row for row in rows if row.prediction is not None]
        names = dict.fromkeys([*stored.measures, *(measure.name for measure in self.measures)])
        fields = stored.as_stored() | self._means(answered)
        fields.update(measures=list(names), empty=_share(not row.prediction for row in answered))
        fields.update(self._facts(answered))
        fields.update(cut=sum(row.is_cut for row in answered))
        return Totals(**fields)

    def is_copied(self, prediction: str | None, shown: Iterable[Demonstration]) -> bool:
        rules = self.dataset.language, self.dataset.normalization
        said = normalize(prediction or "", *rules)
        return bool(said) and any(said == normalize(demo.answer, *rules) for demo in shown)

    def _facts(self, answered: Sequence[Prediction]) -> dict[str, Any]:
        if not answered:
            return {}
        return self.task.facts(answered, self.dataset) | self.task.json_facts(answered)

    def _means(self, answered: Sequence[Prediction]) -> dict[str, Any]:
        def values(measure: Measure) -> Sequence[float]:
            if measure.pooled:
                return measure.pooled([(row.answers[0], row.prediction or "") for row in answered])
            return [row.further[measure.name] for row in answered]

        return {m.name: m.scale * fmean(values(m)) if answered else None for m in self.measures}

    def _cut_mark(self, reply: Completion, request: Request) -> dict[str, bool]:
        return {"is_cut": True} if self.task.is_cut(reply, request) else {}

    def _scored(self, answer: Answer) -> dict[str, Any]:
        values = {each.name: each.compute(answer) for each in self.measures if each.compute}
        scores = {name: None if value is None else float(value) for name, value in values.items()}
        raw = answer.completion.text
        return {"prediction": answer.prediction, **scores, **answer.details, "raw": raw}

    def _no_scores(self) -> dict[str, Any]:
        return dict.fromkeys(measure.name for measure in self.measures if measure.compute)

    def _is_in_passage(self, query: Example, prediction: str) -> bool | None:
        if not query.context:
            return None
        return holds_answer(query.context, prediction, self.dataset.language)


def passage_key(query: Example) -> str:
    return fingerprint(query.context)[:12] if query.context else query.id


def _share(marks: Iterable[bool]) -> float:
    return fmean(list(marks) or [False])
