"""One suite for both stores."""

from contextlib import ExitStack, closing

import pytest

from sensorium.config.stores import open_store
from sensorium.journal import Journal
from sensorium.journal.sqlite import Sqlite
from tests.cli_harness import TIMEOUT


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request):
    """The URL of an empty database, or None for SQLite."""
    return request.getfixturevalue("postgres").database() if request.param == "postgresql" else None


@pytest.fixture
def journal(url, tmp_path):
    with closing(open_store(url or tmp_path / "journal.db", tmp_path, "a")) as opened:
        yield opened


@pytest.fixture
def node(url, tmp_path):
    """Opens the one journal as the node of a given name."""
    with ExitStack() as stack:

        def opened(name):
            if url:
                return stack.enter_context(closing(open_store(url, tmp_path, name)))
            database = stack.enter_context(closing(Sqlite(tmp_path / "journal.db")))
            # SQLite's writers do not queue, so on a slow disk one may wait for all the others' commits.
            database.execute(f"PRAGMA busy_timeout = {TIMEOUT * 1000:.0f}")
            return Journal(database, tmp_path, name)

        yield opened
