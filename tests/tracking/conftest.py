import threading

import pytest
import wandb

from tests.tracking.server import KEY, Server


@pytest.fixture
def server(monkeypatch, tmp_path, no_credentials):
    """A local W&B server, and a key for it."""
    wandb.teardown()  # wandb reads its environment once per session
    monkeypatch.chdir(tmp_path)  # `wandb sync` leaves its logs in the working directory
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("WANDB_BASE_URL", server.url)
        monkeypatch.setenv("WANDB_API_KEY", KEY)
        # `wandb sync` runs with its own settings; keep its cloud probe on this machine too.
        monkeypatch.setenv("WANDB__STATS_COREWEAVE_METADATA_BASE_URL", server.url)
        yield server
        server.closing.set()
        wandb.teardown()
        server.shutdown()
