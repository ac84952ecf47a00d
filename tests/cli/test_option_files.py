import pytest

from icl.cli.configuring import options
from icl.cli.configuring.composing import hydra_session
from icl.cli.configuring.overrides import CONF
from icl.storage.spec import GROUPS


@pytest.mark.slow
@pytest.mark.parametrize("group", GROUPS)
def test_an_option_read_from_its_files_is_what_hydra_composes(group):
    with hydra_session([]):
        for path in (CONF / group).glob("[a-z]*.yaml"):
            assert options.option(group, path.stem) == options._composed(group, path.stem), path


@pytest.mark.parametrize(
    "text",
    [
        "defaults: [_self_, gpt2]\nname: mine",
        "defaults: [gpt2]\nname: mine",
        "defaults: [/model/gpt2@_here_, _self_]\nname: mine",
        "defaults: [gpt2@inner]\nname: mine",
        "# @package _global_\nmodel: {name: mine}",
    ],
)
def test_so_is_a_users_option_in_any_of_hydras_forms(tmp_path, text):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/mine.yaml").write_text(text)
    with hydra_session([tmp_path]):
        assert options.option("model", "mine") == options._composed("model", "mine") != {}
