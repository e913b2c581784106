"""What can go wrong between a node and its server."""

import asyncio
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import pytest

from sensorium import Emit, Runtime, Sensor, Signal
from sensorium.config.stores import open_store
from sensorium.journal.async_journal import AsyncJournal
from sensorium.journal.database import JournalUnavailable
from sensorium.model.errors import SensoriumError
from sensorium.model.filters import Envelope
from sensorium.system.clock import Clock
from tests.cli_harness import TIMEOUT, eventually, until
from tests.postgres import PASSWORD, Wire

pytestmark = pytest.mark.parametrize("url", ["postgresql"], indirect=True)

HASTY = "?connect_timeout=1"


def append(journal, kind="news", **fields):
    return journal.signals.append([Envelope(Signal(kind, source="/emit", **fields))], 1.0)[0]


def kinds(journal):
    return [entry.signal.type for entry in journal.signals.since(0, journal.signals.head())]


@pytest.fixture
def wire(url, postgres):
    with closing(Wire(url, postgres.port)) as made:
        yield made


class Count(Sensor):
    """A sensor that keeps a count as its state."""

    def init(self, context):
        return context.saved or 0

    def handle_event(self, event, count):
        return count + 1, [Emit(Signal("count", count + 1))]


@pytest.mark.parametrize("silently", [False, True], ids=["breaks", "hangs"])
@pytest.mark.parametrize("lost", ["the commit", "the answer"])
async def test_a_commit_is_stored_once_whatever_the_connection_loses(wire, lost, silently):
    async with Runtime(f"{wire.url}{HASTY}&lease=9s") as runtime:
        sensor = await runtime.start(Count())
        wire.loses = lost
        wire.silently = silently
        await sensor.send("tick")
        await sensor.send("tick")
        assert not wire.loses
        assert [signal.data for signal in runtime.stored()] == [1, 2]


async def test_a_commit_that_a_hung_server_reads_late_is_stored_once_and_holds_up_no_other_thread(
    wire, postgres
):
    async with Runtime(wire.url + HASTY) as runtime:
        sensor = await runtime.start(Count())
        with ExitStack() as thaw:
            frozen = threading.Event()
            wire.before_commit = lambda: (thaw.enter_context(postgres.frozen()), frozen.set())
            ticks = asyncio.gather(sensor.send("tick"), sensor.send("tick"))
            await eventually(frozen.is_set)
            with pytest.raises(JournalUnavailable, match="does not answer"):
                await asyncio.wait_for(asyncio.to_thread(runtime.stored), TIMEOUT)
        await ticks
        assert [signal.data for signal in runtime.stored()] == [1, 2]


def test_calls_that_are_queued_for_a_hung_server_fail_together(wire, postgres, tmp_path, monkeypatch):
    monkeypatch.setattr("sensorium.journal.postgres.server._PAUSE_AFTER_TIMEOUT", TIMEOUT)
    with closing(open_store(wire.url + HASTY, tmp_path)) as journal, postgres.frozen():
        for _ in range(5):
            with pytest.raises(JournalUnavailable, match="does not answer"):
                journal.signals.head()
    assert wire.connections == 1


def test_a_long_statement_is_not_taken_for_a_hang(url, tmp_path):
    with closing(open_store(f"{url}?connect_timeout=2", tmp_path)) as journal, journal.transaction():
        append(journal)
        assert journal.database.execute("SELECT 1 FROM pg_sleep(2.2)") == [(1,)]


def test_news_is_heard_although_the_connection_that_listened_hangs(wire, node, tmp_path):
    heard = threading.Event()
    with closing(open_store(wire.url + HASTY, tmp_path)) as journal, journal.database.listening(heard.set):
        until(heard.is_set)
        heard.clear()
        wire.hang()
        append(node("other"))
        until(heard.is_set)


async def test_a_stop_does_not_wait_for_a_server_that_is_at_work_without_end(
    url, postgres, tmp_path, monkeypatch
):
    monkeypatch.setattr("sensorium.journal.async_journal._EXIT_TIMEOUT", 0.1)
    sleeping = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    with closing(open_store(url, tmp_path)) as journal:
        async with AsyncJournal(journal, Clock()) as async_journal:
            async_journal.submit(journal.database.execute, "SELECT pg_sleep(3600)")
            await eventually(lambda: postgres.sql(f"SELECT 1 {sleeping}"))
    assert postgres.sql(f"SELECT pg_terminate_backend(pid) {sleeping}") == [(True,)]


def test_a_command_says_so_if_it_cannot_learn_what_became_of_its_commit(wire, tmp_path, monkeypatch):
    monkeypatch.setattr("sensorium.journal.postgres.database._SECONDS_IN_DOUBT", 0.1)
    with closing(open_store(wire.url, tmp_path)) as journal:
        append(journal)
        wire.loses = "the server"
        with pytest.raises(SensoriumError, match="may have been stored or not") as raised:
            append(journal)
    assert not isinstance(raised.value, JournalUnavailable)


def test_appending_takes_two_round_trips_however_many_signals(wire, tmp_path):
    with closing(open_store(wire.url, tmp_path)) as journal:
        append(journal)
        wire.trips = 0
        journal.signals.append([Envelope(Signal("news", source="/emit"))] * 20, 1.0)
        assert wire.trips == 2


def test_a_node_that_is_frozen_in_a_transaction_holds_nobody_up_and_stores_nothing(url, node, tmp_path):
    with closing(open_store(f"{url}?lease=1s", tmp_path, "frozen")) as frozen:
        append(other := node("other"), "first")
        with pytest.raises(JournalUnavailable), frozen.transaction():
            append(frozen, "stale")
            append(other, "second")
        assert kinds(frozen) == ["first", "second"]


def test_a_node_that_waits_in_vain_for_its_turn_says_why(url, tmp_path):
    slow, hasty = (open_store(f"{url}?lease={period}", tmp_path) for period in ("1h", "1s"))
    with closing(slow), closing(hasty), slow.transaction():
        append(slow)
        with pytest.raises(JournalUnavailable, match="another node is taking long"):
            append(hasty)


def test_a_transaction_whose_error_was_caught_stores_no_half(journal):
    with pytest.raises(SensoriumError), journal.transaction():
        append(journal, "before")
        with suppress(SensoriumError):
            journal.database.execute("SELECT 1 / 0")
        journal.set_meta("after", 1)
    assert (kinds(journal), journal.get_meta("after")) == ([], None)


def test_nodes_that_start_together_make_the_tables_once(node):
    with ThreadPoolExecutor() as pool:
        signals = list(pool.map(append, [node(name) for name in "abcd"]))
    assert sorted(signal.sequence for signal in signals) == [1, 2, 3, 4]


def test_text_that_postgresql_has_no_room_for_is_spelt_out(journal):
    append(journal, note="\0 \ud800")
    assert journal.signals.get(1).signal.note == r"\x00 \ud800"


async def test_runtimes_hear_each_other_and_catch_up_after_a_crash_of_the_server(url, postgres, caplog):
    async with Runtime(url, node="a") as a, Runtime(url, node="b") as b, asyncio.timeout(TIMEOUT):
        sensor = await a.start(Count())
        heard = b.signals("count")
        first = asyncio.create_task(anext(heard))
        await sensor.send("tick")
        assert ((await first).node, (await first).data) == ("a", 1)
        await asyncio.to_thread(postgres.stop, crash=True)
        try:
            ticks = asyncio.gather(*(sensor.send("tick") for _ in range(3)))
            await eventually(lambda: sensor.health.runs == 4 and "cannot be used" in caplog.text)
        finally:
            await asyncio.to_thread(postgres.start)
        await ticks
        assert [(await anext(heard)).data for _ in range(3)] == [2, 3, 4]
        last = asyncio.create_task(anext(heard))
        await sensor.send("tick")
        assert (await last).data == 5
    assert PASSWORD not in caplog.text


def test_a_connection_that_was_cut_while_idle_is_made_again_unnoticed(journal, postgres):
    append(journal)
    postgres.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'watcher'")
    assert append(journal).sequence == 2


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        (PASSWORD, "wrong-tiger", r"\d/journal_utf8: password authentication failed"),
        (PASSWORD, "wrong@tiger", "percent-encode"),
        (PASSWORD, "tiger/tiger", "percent-encode"),
        (PASSWORD, "tiger%zz", "percent-encode"),
        ("/journal", "/missing", "does not exist"),
        ("/journal", "/x?lease=never&application_name=", "`lease`"),
        ("/journal", "/x?connect_timeout=soon&application_name=", "options"),
        ("_utf8", "_utf8?sslmode=require", "cannot log in .* does not support SSL"),
        ("_utf8", "_utf8?sslmode=requir", "cannot log in .* sslmode"),
        ("/journal_utf8", "/postgres", "a role that owns the database"),
        ("postgresql:", "mysql:", "postgresql://"),
    ],
)
async def test_a_wrong_url_is_refused_at_once_without_showing_the_password(url, before, after, said):
    with pytest.raises(SensoriumError, match=said) as raised:
        async with Runtime(url.replace(before, after)):
            pass
    shown = "".join(traceback.format_exception(raised.value))
    assert "tiger" not in shown and PASSWORD not in shown


def test_a_database_that_cannot_hold_all_text_or_is_newer_is_refused(url, postgres, node, tmp_path):
    latin = open_store(postgres.database("LATIN1"), tmp_path)
    with closing(latin), pytest.raises(SensoriumError, match="ENCODING 'UTF8'"):
        latin.signals.head()
    node("a").database.execute("UPDATE counters SET value = 99 WHERE name = 'version'")
    with pytest.raises(SensoriumError, match="upgrade Sensorium"):
        node("b").signals.head()


def test_sqlite_needs_no_driver_and_a_url_without_it_names_the_extra(url, tmp_path):
    program = """if True:
        import sys
        sys.modules["psycopg"] = None
        import sensorium.api.reporting.health, sensorium.daemon.daemon
        from sensorium.config.stores import Path, open_store
        for store in sys.argv[1:]:
            print(open_store(store, Path()).signals.head())
    """
    done = subprocess.run(
        [sys.executable, "-c", program, tmp_path / "j.db", url], capture_output=True, text=True
    )
    assert done.stdout == "0\n"
    assert "psycopg[binary]" in done.stderr.splitlines()[-1]
