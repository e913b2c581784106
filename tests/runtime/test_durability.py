"""What reaches the synced journal at once, and what the runtime says when nothing can."""

import sqlite3
from contextlib import closing

from sensorium.daemon.daemon import Daemon
from sensorium.daemon.lifetime import take_lock
from sensorium.daemon.liveness import frozen_runtime
from sensorium.journal.database import JournalUnavailable
from sensorium.sensing.store import SensorStore
from tests.cli_harness import eventually


async def test_a_held_change_is_synced_at_once_and_its_repeats_are_not(daemon):
    def synced():
        with closing(sqlite3.connect(daemon.home.journal_file)) as database:
            return database.execute("SELECT state FROM gate_keys").fetchall()

    daemon.configure_script(interval=1, threshold=50)
    await daemon.start(listen=False)
    daemon.say("1|a small change")
    await daemon.advance(2)
    assert "a small change" in str(held := synced())
    daemon.say("1|a small change")
    await daemon.advance(2)
    assert synced() == held
    daemon.say("1|another")
    await daemon.advance(2)
    assert "another" in str(synced())


async def test_a_runtime_that_cannot_write_its_journal_says_why_until_it_can(daemon, monkeypatch):
    is_full = False
    real_commit = SensorStore.commit

    def commit(*arguments):
        if is_full:
            raise JournalUnavailable("the disk is full")
        return real_commit(*arguments)

    monkeypatch.setattr(SensorStore, "commit", commit)
    monkeypatch.setattr("sensorium.daemon.daemon.BEAT_SECONDS", 0.01)
    monkeypatch.setattr("sensorium.daemon.liveness.FROZEN_AFTER_SECONDS", 0.2)
    real = Daemon.run
    monkeypatch.setattr(Daemon, "run", lambda self: real(self, holds_lock=True))
    lock = take_lock(daemon.home, "run")
    try:
        daemon.configure_script(interval=1)
        await daemon.start(listen=False)
        is_full = True
        daemon.say("5|seen while full")
        await daemon.advance(2)
        freeze = await eventually(lambda: (found := frozen_runtime(daemon.home)) and found.outage and found)
        is_full = False
        assert "the disk is full" in freeze.text and "kill" not in freeze.mend
        await eventually(lambda: daemon.stored() and not frozen_runtime(daemon.home))
    finally:
        lock.release()
