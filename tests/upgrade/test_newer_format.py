"""A running process finds that a later release has upgraded the journal under it."""

import os
import shutil
from contextlib import closing
from pathlib import Path

import sensorium
from sensorium.config.stores import open_journal
from sensorium.daemon.lifetime import take_lock
from sensorium.journal.migrations import FORMAT
from sensorium.system.paths import Home
from tests.cli_harness import TIMEOUT, until
from tests.config.workspace import write


def start_run(cli, config, **options):
    write(Home.find().config_file, config)
    running = cli.start("run", **options)
    until(lambda: any("watching" in line for line in running.errors))
    return running


def test_a_process_whose_package_was_replaced_restarts_and_misses_nothing(cli, tmp_path):
    package = shutil.copytree(Path(sensorium.__file__).parent, tmp_path / "site/sensorium")
    env = os.environ | {"PYTHONPATH": str(package.parent)}
    # With the lock taken, `run` only listens. A runtime would also restart for its package alone.
    lock = take_lock(Home.find(), "run")
    try:
        listener = start_run(cli, "sensors: {git: {enabled: false}, processes: {enabled: false}}", env=env)
        steps = package / "journal/migrations/__init__.py"
        steps.write_text(steps.read_text().replace(f"FORMAT = {FORMAT}\n", f"FORMAT = {FORMAT} + 1\n"))
        os.utime(package / "__init__.py")
        cli("emit", "job.done", "--message", "after the upgrade", env=env)
        assert listener.line("sensor=emit").endswith("after the upgrade")
        listener.stop()
    finally:
        lock.release()
    assert not [line for line in listener.errors if "Traceback" in line]


def test_a_runtime_whose_package_is_still_the_old_one_says_so_and_exits(cli):
    runtime = start_run(cli, "sensors: {level: {command: echo 1}}\ndeliveries: {act: {command: [cat]}}")
    with closing(open_journal(Home.find())) as journal, journal.announced():
        journal.database.execute("UPDATE counters SET value = 99 WHERE name = 'version'")
    assert runtime.process.wait(TIMEOUT) == 1
    runtime.stop()
    assert "has format 99" in runtime.errors[-1] and "upgrade Sensorium" in runtime.errors[-1]
    assert not [line for line in runtime.errors if "Traceback" in line]
