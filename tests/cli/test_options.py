import hydra
import pytest

from icl.cli.configuring.overrides import CONF, expand
from tests.options import options_of, settings_of

pytestmark = pytest.mark.slow

NEEDED = {
    "model=hf": ["model.name=some/model"],
    "dataset=file": ["dataset.eval=questions.csv"],
    "dataset=hub": ["dataset.name=some/data"],
    "selection=fixed": ["selection.ids=[a,7]"],
}
GROUPS = ("model", "dataset", "perturbation", "k", "prompt", "selection")


def grid_of(experiment, *overrides):
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        config = hydra.compose("config", [f"experiment={experiment}"], return_hydra_config=True)
    assert config.hydra.mode.name == "MULTIRUN"
    return expand(config.hydra.sweeper.params, [f"experiment={experiment}", *overrides])


@pytest.mark.parametrize("option", [f"{g}={name}" for g in GROUPS for name in options_of(g)])
def test_every_option_composes_into_typed_settings(option):
    group, name = option.split("=")
    if option == "prompt=file":
        chosen = settings_of(option, f"prompt.path={CONF.parent / 'examples/triage.md'}")
        assert (chosen.prompt.name, chosen.k) == ("triage.md", 0)
        return
    chosen = getattr(settings_of(option, *NEEDED.get(option, [])), group)
    if group == "k":
        assert chosen == int(name)
    elif name in ("hf", "openai", "file", "hub"):
        assert chosen.label is None
    else:
        assert (getattr(chosen, "label", None) or chosen.name).split(".")[0] == name


@pytest.mark.parametrize("experiment", options_of("experiment"))
def test_every_experiment_composes_and_its_keys_can_be_overridden(experiment):
    grid = grid_of(experiment, "k=3", "limit=7")
    for job in (grid[0], grid[len(grid) // 2], grid[-1]):
        assert (settings_of(*job).k, settings_of(*job).limit) == (3, 7)


def test_the_papers_grid_has_both_models_both_datasets_six_perturbations_and_six_k():
    assert len(grid_of("paper")) == 2 * 2 * 6 * 6
    assert settings_of(*grid_of("paper_7b")[0]).model.name == "EleutherAI/pythia-6.9b"


def test_k_is_any_whole_number_typed_bare():
    assert [settings_of(*job).k for job in expand({}, ["k=range(3,8,2)"])] == [3, 5, 7]


def test_a_preset_pointed_at_another_model_loses_its_label():
    assert settings_of("model=gpt2", "model.name=distilbert/distilgpt2").model.label is None
