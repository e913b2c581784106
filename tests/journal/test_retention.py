import asyncio

import pytest

from sensorium import Signal
from sensorium.consumers.consumer import Consumer
from sensorium.consumers.rules.runs import PendingWake
from sensorium.consumers.rules.selection import Subscription
from sensorium.consumers.store import ConsumerStore
from sensorium.journal.async_journal import AsyncJournal
from sensorium.model.filters import Envelope, Filter
from sensorium.model.receipts import Outcome, Role
from sensorium.retention import trimming as retention
from sensorium.retention.maintenance import maintain
from sensorium.testing import ManualClock

DAY = 86400
ROOMY = 2**40


@pytest.fixture
def reader(journal):
    consumer = Consumer(
        journal, ManualClock(0), Role.AGENT, lambda: Subscription(Filter("reader"), batch=100)
    )
    consumer.join()
    return consumer


def take_all(reader, conclude):
    signals = []
    while isinstance(run := reader.take(), PendingWake):
        signals += run.wake.signals
        conclude(run)
    return signals


def append(journal, count, kind, now=0, **fields):
    signals = [Signal(kind, {"padding": "x" * 20_000}, source="/emit", **fields) for _ in range(count)]
    return journal.signals.append([Envelope(signal) for signal in signals], now)


def trim(journal, now=0, keep_bytes=ROOMY):
    list(retention.trim(journal, now, 30 * DAY, keep_bytes))
    return {entry.signal.type for entry in journal.signals.since(0, journal.signals.head())}


def test_size_evicts_log_signals_first_and_undelivered_ones_last(journal, reader):
    append(journal, 50, "delivered")
    take_all(reader, reader.succeed)
    append(journal, 50, "undelivered")
    append(journal, 50, "logged", attention="log")
    assert trim(journal, keep_bytes=journal.database.size() - 1_100_000) == {"delivered", "undelivered"}
    assert trim(journal, keep_bytes=journal.database.size() - 950_000) == {"undelivered"}


def test_a_consumer_that_is_overtaken_is_told_how_many_it_missed(journal, reader):
    append(journal, 3, "old")
    take_all(reader, lambda run: reader.record.give_receipts(run.consumer, run.sequences, Outcome.PARKED))
    append(journal, 4, "old")
    append(journal, 1, "new", now=20 * DAY)
    assert trim(journal, now=31 * DAY) == {"new"}
    new, notice = take_all(reader, reader.succeed)
    assert (new.type, notice.type, notice.data) == ("new", "consumer.overtaken", {"missed": 7})


def test_fact_ids_outlive_their_signals_and_numbers_are_never_reused(journal):
    append(journal, 1, "order", id="A17")
    assert trim(journal, now=100 * DAY) == set()
    retention.tidy(journal, 100 * DAY, 30 * DAY)
    assert append(journal, 1, "order", now=100 * DAY, id="A17") == [None]
    assert append(journal, 1, "order", now=100 * DAY, id="A18")[0].sequence == 2


@pytest.fixture
def pager(journal):
    """A delivery that wants only alarms, and has had none yet."""
    return ConsumerStore(journal).join(Role.DELIVERY, Filter("pager", types=("alarm.*",), acts=True), 0)


@pytest.mark.parametrize("flood", ["wake", "urgent"])
def test_what_nobody_is_owed_goes_before_an_undelivered_signal(journal, pager, flood):
    append(journal, 1, "alarm.urgent", attention="urgent")
    append(journal, 1, "alarm.plain")
    append(journal, 150, "unwanted", attention=flood)
    assert trim(journal, keep_bytes=1_000_000) == {"alarm.urgent", "alarm.plain", "unwanted"}
    assert journal.database.size() <= 1_000_000
    assert ConsumerStore(journal).get(Role.DELIVERY, "", "pager").missed == 0


@pytest.mark.parametrize("kind", ["alarm.urgent", "for.a.later.listener"])
def test_an_undelivered_urgent_signal_goes_last(journal, pager, kind):
    append(journal, 1, kind, attention="urgent")
    append(journal, 150, "alarm.flood")
    assert trim(journal, keep_bytes=1_000_000) == {kind, "alarm.flood"}
    left = len(list(journal.signals.since(0, journal.signals.head())))
    assert ConsumerStore(journal).get(Role.DELIVERY, "", "pager").missed == 151 - left > 100


@pytest.mark.parametrize("kind", ["alarm.waiting", "for.a.later.listener"])
def test_old_fact_ids_give_way_to_waiting_signals_with_one_notice(journal, pager, kind):
    def fact(number):
        return Envelope(Signal("order", id=f"{number:0300}", source="/emit"))

    for day in range(4):
        facts = [fact(day * 1000 + number) for number in range(1000)]
        journal.signals.remember_ids(facts, day * DAY, [journal.node] * 1000)
    append(journal, 15, kind, now=4 * DAY)
    assert trim(journal, now=4 * DAY, keep_bytes=1_300_000) == {kind, retention.IDS_FORGOTTEN}
    assert journal.database.size() <= 1_300_000
    assert len(list(journal.signals.since(0, journal.signals.head()))) == 16
    oldest, newest = journal.signals.append([fact(0), fact(3999)], 4 * DAY)
    assert oldest and not newest


@pytest.mark.parametrize("jump", [365 * DAY, -365 * DAY], ids=["ahead", "behind"])
async def test_a_clock_that_is_wrong_for_a_while_deletes_nothing(journal, jump):
    clock = ManualClock()
    async with AsyncJournal(journal, clock) as async_journal:
        maintaining = asyncio.create_task(maintain(async_journal, lambda: (30 * DAY, ROOMY), 600))
        for shift in (0, jump, -jump):
            clock.shift(shift)
            append(journal, 1, "waiting", now=clock.now())
            await clock.advance(600)
        await clock.advance(3 * 3600)
        assert len(list(journal.signals.since(0, 3))) == 3

        clock.shift(800 * DAY)  # This time it lasts.
        await clock.advance(2 * 3600)
        assert list(journal.signals.since(0, 3)) == []
        maintaining.cancel()
