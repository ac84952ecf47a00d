"""Which unchanged prompts are evidence about a perturbation."""

import re
import shutil
from dataclasses import dataclass, replace

import pytest

import icl
from icl.cli.configuring.overrides import CONF
from icl.prompting.perturbation import Perturbation
from icl.prompting.window import Window
from icl.storage.migration import _spares
from tests.options import perturbation_of, settings_of
from tests.tasks.asking import builder_of

RANDOM_LABEL = "icl.prompting.perturbations.labels.random_label"


def any_label(demo, scene):
    return replace(demo, answer=scene.rng.choice(demo.choices))


def no_change(demo, scene):
    return demo


@icl.perturbation(changes=["answer"], breaks=["mapping"], by_chance=True)
def rare_slip(demo, scene):
    return replace(demo, answer="slip") if scene.rng.random() < 1e-4 else demo


def idle_when_unchanged(chosen, k=1, window=None):
    builder = builder_of("dataset=sample_choice", "k=2", window=window)
    builder = replace(builder, perturbation=chosen, k=k)
    heads = [builder.build(builder.dataset.questions[:1], seed)[0].head for seed in range(12)]
    assert not any(head.is_idle for head in heads if head.changed)
    return {head.is_idle for head in heads if not head.changed}


def composed(whole, *parts):
    chosen = perturbation_of(whole)
    return replace(chosen, options={**chosen.options, "parts": list(map(perturbation_of, parts))})


@pytest.mark.parametrize(
    ("function", "is_idle"), [(any_label, False), (rare_slip, False), (no_change, True)]
)
def test_a_users_function_that_keeps_a_label_by_chance_could_act(function, is_idle):
    assert idle_when_unchanged(Perturbation(name="mine", function=function)) == {is_idle}


def test_a_perturbation_is_judged_by_its_function_and_not_by_its_name():
    assert idle_when_unchanged(replace(perturbation_of("random_label"), name="mine")) == {False}
    assert idle_when_unchanged(replace(perturbation_of("permute"), name="random_label")) == {True}


def test_a_rate_a_plain_shuffle_and_a_share_of_gold_spare_by_design():
    permute = perturbation_of("permute")
    assert idle_when_unchanged(perturbation_of("gold")) == {False}
    assert idle_when_unchanged(replace(permute, rate=0.25)) == {False}
    assert False in idle_when_unchanged(replace(permute, options={"derange": False}), k=2)
    assert idle_when_unchanged(composed("mix", "gold", "flip_label")) == {False}
    assert idle_when_unchanged(composed("chain", "permute", "random_label")) == {False}
    assert idle_when_unchanged(composed("mix", "permute", "flip_label")) == {True}


def test_nothing_can_act_on_a_prompt_with_no_room_for_a_demonstration():
    window = Window(1, lambda requests: [1 + 99 * r.prompt.count("\n\n") for r in requests])
    assert idle_when_unchanged(perturbation_of("random_label"), window=window) == {True}


@pytest.mark.parametrize(
    ("overrides", "spared"),
    [
        (["perturbation=flip_label", f"perturbation._target_={RANDOM_LABEL}"], True),
        (["perturbation=flip_label"], False),
        (["perturbation=mix", "perturbation.parts=[permute,random_label]"], True),
        (["perturbation=chain", f"perturbation.parts=[{{name:x,_target_:{RANDOM_LABEL}}}]"], True),
        (["perturbation=mix"], False),
    ],
)
def test_a_stored_line_without_the_mark_goes_by_the_stored_target(overrides, spared):
    chosen = settings_of(*overrides)
    for name in ("mine", "random_label"):
        stored = {"name": name, **chosen.perturbation.settings()}
        assert _spares(stored, chosen.config["perturbation"], 1) == spared


@dataclass(frozen=True, kw_only=True)
class Trusting(icl.Backend):
    """Right if its one demonstration is, and else wrong. A text holds its own label."""

    def complete(self, requests):
        for request in requests:
            shown, asked = (re.findall(r"good|bad", part) for part in request.prompt.split("\n\n"))
            yield request, icl.Completion(asked[0] if shown[0] == shown[-1] else "neither")


def test_a_copy_of_random_label_has_the_effect_of_random_label(tmp_path):
    rows = (f"Item {i} is {label},{label}" for i, label in enumerate(["good", "bad"] * 25))
    (tmp_path / "data.csv").write_text("\n".join(["question,answer", *rows]))
    for group in ("model", "perturbation"):
        (tmp_path / group).mkdir()
    (tmp_path / "model/trusting.yaml").write_text(f"_target_: {__name__}.Trusting\nname: trust\n")
    shutil.copy(CONF / "perturbation/random_label.yaml", tmp_path / "perturbation/mine.yaml")
    summary = icl.run(
        *("model=trusting", "dataset=file", f"dataset.eval={tmp_path}/data.csv", "task=choice"),
        *("perturbation=gold,mine", "k=1", "seeds=0", "selection=per_query", "cache_dir=null"),
        *(f"output_dir={tmp_path}/study", "wandb.mode=disabled", "report.figures=false"),
        config_dir=tmp_path,
    )
    mine = summary.set_index("perturbation").loc["mine"]
    assert 0.2 < mine["changed"] < 0.8
    assert mine["accuracy_vs_gold"] == pytest.approx(-100 * mine["changed"])
