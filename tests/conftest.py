import gc
import os
import pickle
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from omegaconf import OmegaConf

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent


@pytest.fixture(autouse=True)
def no_credentials(monkeypatch, tmp_path_factory):
    """No test may reach a developer's real accounts or write to their W&B folders."""
    wandbs = (f"WANDB_{x}" for x in ("API_KEY", "MODE", "PROJECT", "ENTITY", "TAGS", "NOTES"))
    for name in (*wandbs, "OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    home = tmp_path_factory.getbasetemp() / "wandb-home"
    for name in ("NETRC", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR"):
        monkeypatch.setenv(name, str(home / name.lower()))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in [name for name in os.environ if name.startswith("ICL_") and name.endswith("_KEY")]:
        del os.environ[name]  # icl keeps the keys that an earlier test typed there


@pytest.fixture(autouse=True, scope="module")
def quick_collections():
    """Each change of model collects garbage, which need not search torch's own objects."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def quick_sweeps():
    """Hydra parses some twenty files for each composition, and the tests make thousands."""
    gc.set_threshold(100_000)  # as the command does
    load, parsed = OmegaConf.load, {}

    def load_once(file):
        if not hasattr(file, "seek"):
            return load(file)
        if (text := file.read()) not in parsed:
            file.seek(0)
            parsed[text] = pickle.dumps(load(file))
        return pickle.loads(parsed[text])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(OmegaConf, "load", staticmethod(load_once))
        yield


@pytest.fixture(scope="session")
def real_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real datasets are not beside this checkout")
    return folder


def pytest_configure(config):
    if "PYTEST_XDIST_WORKER" in os.environ:
        os.environ["OMP_NUM_THREADS"] = "1"  # more would fight over the cores
    else:  # what icl keeps of the tests' models stays out of the developer's cache
        assets = tempfile.TemporaryDirectory()
        os.environ["HF_ASSETS_CACHE"] = assets.name
        config.add_cleanup(assets.cleanup)


@pytest.fixture(autouse=True, scope="session")
def heed_ctrl_c():
    """A background job ignores Ctrl-C, and the processes that tests start would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("network"):
            item.add_marker(pytest.mark.slow)
