"""Serves the tests' GitHub inside an `IsolatedHost`. Files that appear in /home make things happen on it."""

import time
from pathlib import Path

from sensorium.model.signals import rfc3339
from tests.sensors.github.fake_github import A, Hub


def await_file(name):
    while not Path("/home", name).exists():
        time.sleep(0.1)


if __name__ == "__main__":
    with Hub() as hub:
        # Passing is told only once the checks have had time to start.
        suite = hub.suite(None)
        suite["created_at"] = rfc3339(time.time() - 600)
        check = hub.run(A, None, suite=suite)
        Path("/home/github-url").write_text(hub.url())
        await_file("checks-pass")
        check["conclusion"] = suite["conclusion"] = "success"
        await_file("review-comes")
        hub.clock.now = time.time
        hub.say(hub.reviews, "ada", "Please add a test", state="CHANGES_REQUESTED")
        await_file("never")
