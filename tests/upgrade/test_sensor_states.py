"""What 0.1.0 stored for logs, feeds and pull requests is converted once, on SQLite and on PostgreSQL."""

import json

import pytest

from sensorium.journal.migrations.v3_feed_and_github import converted
from tests.cli_harness import eventually
from tests.upgrade.test_from_0_1_0 import signals


async def test_a_known_error_keeps_its_key(restore_home):
    released = restore_home("0.1.0")
    app = released.app
    with (app.home.config / "app.log").open("a") as log:
        # A new error would have the place of the first frame in its key.
        log.write("ERROR the payment failed\n    at pay (/srv/app.js:1:39)\nERROR disk full\n")

    def keys():
        new = signals(app, len(released.signals))
        return [signal.subject for signal in new if signal.sensor == "errors"]

    await released.harness.start(listen=False)
    await released.harness.advance(6)
    await eventually(keys)
    await released.harness.stop()
    assert keys() == ["ERROR the payment failed", "ERROR disk full"]


@pytest.mark.parametrize(
    "old",
    [
        {"about": "a", "seen": ["b", "c"], "validators": {"if-none-match": "d"}, "output": ""},
        {"about": "a", "began": 1.0, "heard": [], "troubles": ["conflict/b"]},
    ],
    ids=["feed", "github"],
)
def test_a_state_is_converted_when_the_journal_is_opened(restore_home, old):
    # The recording has neither kind, so the state takes the place of a script's.
    recorded = '{"script":"<root>/project/tests.sh","tells_state":true}'
    app = restore_home("0.1.0", {recorded: json.dumps(old)}).app
    states = [json.loads(text) for (text,) in app.journal.database.execute("SELECT state FROM sensor_states")]
    assert converted(old) in states and old not in states
    assert [converted(state) for state in states] == states
