"""Commits that wait on the local disk: quiet ones, and those of a node whose database is away."""

import asyncio
import os
from contextlib import asynccontextmanager, closing

import pytest

from sensorium import Signal
from sensorium.config.stores import open_store
from sensorium.journal.async_journal import AsyncJournal
from sensorium.journal.database import JournalUnavailable
from sensorium.journal.spool import SpoolWriter
from sensorium.model.errors import SensoriumError
from sensorium.model.filters import Envelope
from sensorium.sensing.commits import Commit, Run
from sensorium.sensing.committer import GroupCommitter
from sensorium.sensing.store import SensorStore
from sensorium.testing import ManualClock
from tests.cli_harness import eventually


def step(row, count, *, news=False, number=0):
    envelopes = [Envelope(Signal("count", count, "é", source="/sensor/s"), "/project")] * news
    changes = {"state": ("log", str(count)), "keys": {"key": [count]}, "run": Run(0, output=str(count))}
    return Commit(row.id, row.epoch, 1.0, "{}", envelopes=envelopes, number=number, **changes)


def counts(journal):
    return [each.signal.data for each in journal.signals.since(0, journal.signals.head())]


def files(journal):
    return list(journal.spool.folder.glob("*"))


@asynccontextmanager
async def committing(journal, clock=None, **options):
    async with AsyncJournal(journal, clock or ManualClock()) as async_journal:
        committer = GroupCommitter(async_journal, **options)
        running = asyncio.create_task(committer.run())
        try:
            yield committer
        finally:
            running.cancel()
            await asyncio.wait([running])
            committer.close()


def test_what_a_dead_process_spooled_is_stored_once_and_a_torn_line_is_left_out(journal):
    row = SensorStore(journal).claim("", "s", "")
    steps = [step(row, number, news=True, number=number) for number in (1, 2, 3)]
    SensorStore(journal).commit(steps[:1], 1.0)  # Its answer was lost, so it is in the spool too.
    with closing(SpoolWriter(journal.spool.folder)) as writer:
        writer.append([each.to_json() for each in steps])
        (file,) = files(journal)
        whole = file.stat().st_size
        writer.append([step(row, 4, news=True, number=4).to_json()])
    os.truncate(file, whole + 10)
    SensorStore(journal).merge_spool()
    SensorStore(journal).commit(steps, 1.0)
    assert (counts(journal), journal.counters()["runs"], files(journal)) == ([1, 2, 3], 3, [])
    assert journal.signals.get(3).scope == "/project"
    assert SensorStore(journal).saved(row.id, "log") == ("3", {"key": [3]})
    assert [run.output for run in SensorStore(journal).history("", "s")] == ["1", "2", "3"]


def test_the_spool_of_a_removed_sensor_stores_nothing(journal):
    with closing(SpoolWriter(journal.spool.folder)) as writer:
        writer.append([step(SensorStore(journal).claim("", "s", ""), 1, news=True, number=1).to_json()])
    SensorStore(journal).forget("", "s")
    SensorStore(journal).merge_spool()
    assert (counts(journal), files(journal)) == ([], [])


@pytest.mark.parametrize("cause", ["a reader", "news", "sync", "time"])
async def test_quiet_steps_cost_no_transaction_until_there_is_cause(tmp_path, cause):
    clock = ManualClock()
    with closing(open_store(tmp_path / "j.db", tmp_path)) as journal:
        row = SensorStore(journal).claim("", "s", "")
        async with committing(journal, clock, defer_quiet=True) as committer:
            for count in (1, 2, 3):
                assert (await committer.submit(step(row, count))).accepted
            assert journal.counters()["runs"] == 0
            if cause == "a reader":
                with closing(open_store(tmp_path / "j.db", tmp_path)) as other:
                    assert len(list(SensorStore(other).history("", "s"))) == 3
            elif cause == "news":
                await committer.submit(step(row, 3, news=True))
            elif cause == "sync":
                await committer.sync()
            else:
                await clock.advance(600)
            assert SensorStore(journal).saved(row.id, "log") == ("3", {"key": [3]})
            await committer.sync()
        assert (journal.counters()["runs"], files(journal)) == (3 + (cause == "news"), [])


@pytest.fixture
def away(journal, monkeypatch):
    """The row of a sensor whose commits now fail."""

    def fail(*_):
        raise JournalUnavailable("the server is away")

    row = SensorStore(journal).claim("", "s", "")
    monkeypatch.setattr(SensorStore, "commit", fail)
    return row


async def test_what_a_stopping_runtime_could_not_store_is_stored_at_the_next_start(
    journal, away, monkeypatch
):
    async with committing(journal) as committer:
        for count in (1, 2):
            committer.submit(step(away, count, news=True))
    monkeypatch.undo()
    SensorStore(journal).merge_spool()
    assert counts(journal) == [1, 2]


@pytest.mark.parametrize("url", ["postgresql"], indirect=True)
async def test_a_node_spools_during_an_outage_so_that_a_kill_loses_nothing(journal, away, monkeypatch):
    monkeypatch.setattr("sensorium.sensing.committer._OUTAGE_SECONDS", 0.01)
    async with committing(journal) as committer:
        committer.submit(step(away, 1, news=True))
        spooled = []
        await eventually(lambda: journal.spool.drain(spooled.extend) or spooled)
        assert Commit.from_json(spooled[0]).envelopes[0].signal.data == 1


async def test_a_stop_that_can_keep_nothing_is_an_error(journal, away):
    journal.spool.folder.parent.mkdir(exist_ok=True)
    journal.spool.folder.write_text("not a folder")
    with pytest.raises(SensoriumError, match="is lost"):
        async with committing(journal) as committer:
            committer.submit(step(away, 1, news=True))
