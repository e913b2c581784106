from contextlib import closing
from dataclasses import replace

import pytest

from sensorium import Signal
from sensorium.api.journal import copy_journal
from sensorium.config.stores import open_store
from sensorium.consumers.consumer import Consumer
from sensorium.consumers.rules.selection import Subscription
from sensorium.consumers.store import ConsumerStore
from sensorium.journal.nodes import Declaration, Work
from sensorium.model.filters import Envelope, Filter
from sensorium.model.receipts import Outcome, Role
from sensorium.sensing.commits import Commit, Run
from sensorium.sensing.store import SensorStore
from sensorium.testing import ManualClock


def reader(journal, name, role=Role.LISTENER, batch=1000):
    consumer = Consumer(journal, ManualClock(), role, lambda: Subscription(Filter(name), batch=batch))
    consumer.join()
    return consumer


def pending(consumer):
    """What is in flight for it, and what it would be given next."""
    row = consumer.join()
    in_flight = ConsumerStore(consumer.record.journal).with_outcome(row.id, Outcome.IN_FLIGHT)
    choice = consumer.scanner.scan(row, 0).selection
    waiting = choice.choose(0, consumer.record.store.sensors).wake.signals if choice.sequences else ()
    return [each.signal.data for each in in_flight] + [signal.data for signal in waiting]


def facts(*numbers):
    return [Envelope(Signal("order", n, id=f"order {n}", source="/sensor/shop")) for n in numbers]


@pytest.fixture
def old(tmp_path):
    """450 orders, of which a listener has had 400 and a delivery 448, the last of them parked."""
    with closing(open_store(tmp_path / "old.db", tmp_path)) as journal:
        listener = reader(journal, "me", batch=400)
        delivery = reader(journal, "hub", Role.DELIVERY, 448)
        row = SensorStore(journal).claim("", "shop", "")
        changes = {
            "state": ("Kind", "450"),
            "keys": {"k": [1]},
            "envelopes": facts(*range(450)),
            "run": Run(0),
        }
        SensorStore(journal).commit([Commit(row.id, row.epoch, 1.0, "{}", **changes)], 1.0)
        listener.succeed(listener.take())
        run = delivery.take()
        delivery.record.give_receipts(run.consumer, [448], Outcome.PARKED)
        delivery.record.give_receipts(run.consumer, range(1, 448), Outcome.TOLD)
        yield journal


def test_a_journal_moves_whole_and_only_once(old, node):
    new = node("a")
    moved = copy_journal(old, new, 2.0)
    assert (moved.signals, moved.sensors, moved.consumers, moved.shift) == (450, 1, 2, 0)
    assert copy_journal(old, new, 2.0) is None
    before = [replace(entry.signal, node="a") for entry in old.signals.since(0, 999)]
    assert [entry.signal for entry in new.signals.since(0, 999)] == before
    assert SensorStore(new).saved(SensorStore(new).claim("", "shop", "").id, "Kind") == ("450", {"k": [1]})
    assert list(SensorStore(new).history("", "shop")) == list(SensorStore(old).history("", "shop"))
    assert [signal and signal.sequence for signal in new.signals.append(facts(7, 450), 2.0)] == [None, 451]
    assert pending(reader(new, "me")) == list(range(400, 451))
    hub = reader(new, "hub", Role.DELIVERY)
    assert (pending(hub), ConsumerStore(new).open_counts(hub.join().id)) == (
        [448, 449, 450],
        {Outcome.PARKED: 1},
    )


def test_a_journal_that_joins_others_wakes_none_of_them_and_loses_nothing_pending(old, node):
    a, b = node("a"), node("b")
    bystander = reader(b, "me")
    hub = reader(b, "hub", Role.DELIVERY)
    b.nodes.renew("b", 3600, {Work("deliveries", "", "hub"): Declaration("", "", True)})
    b.signals.append(facts(-1), 1.0)
    assert copy_journal(old, a, 2.0).shift == 1
    assert pending(bystander) == [-1]
    assert sorted(pending(hub)) == [-1, 448, 449]
    assert pending(reader(a, "me")) == list(range(400, 450))
    assert pending(reader(a, "newcomer")) == [-1, *range(400, 450)]
    (run,) = SensorStore(a).history("", "shop")
    assert a.signals.get(run.signals[0]).signal.data == 0


def test_a_sensor_that_has_already_run_on_the_shared_journal_keeps_its_newer_state(old, node):
    new = node("a")
    row = SensorStore(new).claim("", "shop", "")
    SensorStore(new).commit([Commit(row.id, row.epoch, 1.0, "{}", state=("Kind", "newer"))], 1.0)
    assert copy_journal(old, new, 2.0).superseded == ["shop"]
    assert SensorStore(new).saved(row.id, "Kind") == ("newer", {})
