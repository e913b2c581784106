import time
from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest

from sensorium.api.context import AppContext
from sensorium.daemon.lifetime import take_lock
from sensorium.system.paths import Home, Project
from sensorium.testing import Harness, ManualClock
from tests.upgrade.fixtures import restore


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path):
    """The name of a store's fixture, and the file or URL to load it into."""
    if request.param == "sqlite":
        return request.param, tmp_path / "home/journal.db"
    return request.param, request.getfixturevalue("postgres").database()


@pytest.fixture
async def restore_home(store, tmp_path, monkeypatch):
    """Restores a release's home as it is a minute after that release ended, on each store.

    It returns what was noted then, an `app` for commands in the project, and a `harness` to start.
    """

    def restored(release, placeholders=None):
        name, place = store
        monkeypatch.setenv("SENSORIUM_HOME", str(tmp_path / "home"))
        noted = restore(f"{release}/{name}", tmp_path, place, placeholders)
        clock = ManualClock(noted["time"] + 60)
        monkeypatch.setattr(time, "time", clock.now)
        stack.callback(take_lock(Home.find(), "run").release)  # So that no command starts a runtime.
        harness = Harness(Home.find(), clock=clock)
        stack.push_async_exit(harness)
        app = stack.enter_context(AppContext(Home.find(), Project(tmp_path / "project"), clock.now))
        return SimpleNamespace(app=app, harness=harness, **noted)

    async with AsyncExitStack() as stack:
        yield restored
