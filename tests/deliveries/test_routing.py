"""Routing stages and receipts, on a real journal."""

from contextlib import closing
from dataclasses import replace

import pytest

from sensorium import Signal
from sensorium.config.stores import open_store
from sensorium.consumers.consumer import Consumer
from sensorium.consumers.rules.routing import Hold, RoutingStage, Skip
from sensorium.consumers.rules.selection import NotDue, Subscription
from sensorium.consumers.store import ConsumerStore
from sensorium.model.filters import Envelope, Filter
from sensorium.model.governor_settings import GovernorSettings
from sensorium.model.receipts import TRANSITIONS, Outcome, Role
from sensorium.testing import ManualClock


class ByType(RoutingStage):
    """A routing stage that decides by the signal's type."""

    def route(self, envelope, now):
        signal = envelope.signal
        if signal.type == "later" and now < 100:
            return Hold("not before 100", 100)
        if signal.type == "never" or (signal.type == "perishable" and now >= 10):
            return Skip("not wanted")
        return replace(envelope, signal=replace(signal, summary=signal.summary.upper()))


@pytest.fixture
def consumer(tmp_path):
    with closing(open_store(None, tmp_path, None)) as journal:
        subscription = Subscription(Filter("reader"), GovernorSettings())
        consumer = Consumer(journal, ManualClock(0), Role.LISTENER, lambda: subscription)
        consumer.stages.append(ByType())
        consumer.join()
        yield consumer


def put(consumer, *types):
    envelopes = [Envelope(Signal(each, source="/emit")) for each in types]
    consumer.record.journal.signals.append(envelopes, consumer.record.clock.now())


def take(consumer):
    if isinstance(found := consumer.take(), NotDue):
        return found.until
    consumer.succeed(found)
    return [signal.summary for signal in found.wake.signals]


def receipts(consumer):
    return [
        (each.outcome, each.detail) for each in ConsumerStore(consumer.record.journal).receipts(range(10))
    ]


def test_a_held_signal_keeps_no_later_one_waiting_and_leaves_when_its_time_comes(consumer):
    put(consumer, "later", "never", "now")
    assert take(consumer) == ["NOW"]
    assert receipts(consumer) == [("held", "not before 100"), ("skipped", "not wanted"), ("told", "")]
    assert take(consumer) == 100
    consumer.record.clock.shift(100)
    assert (take(consumer), take(consumer)) == (["LATER"], None)


def test_a_signal_that_waited_for_the_governor_is_routed_again_before_it_leaves(consumer):
    put(consumer, "first")
    take(consumer)
    put(consumer, "perishable", "second")
    assert take(consumer) == 15
    consumer.record.clock.shift(15)
    assert take(consumer) == ["SECOND"]


def test_a_receipt_changes_only_as_the_table_allows(consumer):
    row = consumer.join()
    consumers = ConsumerStore(consumer.record.journal)
    pairs = [(before, after) for before in Outcome for after in Outcome]
    for sequence, (before, after) in enumerate(pairs):
        consumer.record.give_receipts(row.id, [sequence], before)
        consumer.record.give_receipts(row.id, [sequence], after)
        assert consumers.receipts([sequence])[0].outcome is (
            after if after in TRANSITIONS[before] else before
        )


def test_a_new_signal_does_not_overtake_a_large_backlog_whose_hold_has_just_ended(consumer):
    consumer.record.clock.shift(99)
    put(consumer, *["later"] * 1500)
    assert isinstance(consumer.take(), NotDue)
    consumer.record.clock.shift(1)
    put(consumer, "news")
    assert list(consumer.take().sequences) == list(range(1, 1502))
