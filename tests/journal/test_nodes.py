"""Several nodes on one journal. Leases here last an hour, or no time at all."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from sensorium import Signal
from sensorium.consumers.consumer import Consumer
from sensorium.consumers.rules.selection import NotDue, Subscription
from sensorium.journal.database import JournalUnavailable
from sensorium.journal.nodes import Declaration, LeaseLost, Work
from sensorium.model.errors import SensoriumError
from sensorium.model.filters import BUILT_IN, Envelope, Filter
from sensorium.model.receipts import Role
from sensorium.model.text import Masker
from sensorium.model.wakes import line
from sensorium.retention import trimming as retention
from sensorium.sensing.commits import Commit
from sensorium.sensing.store import SensorStore
from sensorium.system.paths import Home
from sensorium.testing import ManualClock
from sensorium.triggers.events import LifecycleEvent
from sensorium.triggers.log import TriggerLog
from sensorium.triggers.recording import record
from sensorium.triggers.rules import Rule

DAY = 86400
WATCH = Work("sensors", "", "watch")
ALERT = Work("deliveries", "", "alert")


def renew(journal, *works, period=3600.0, busy=(), **report):
    declared = {work: Declaration("written", f"on {journal.node}", True) for work in works}
    return set(journal.nodes.renew(journal.node, period, declared, busy, report))


def take_over(journal, *works):
    """A node that has been up for half its period takes what has run out."""
    renew(journal, *works)
    return renew(journal, *works, period=1e-6) and renew(journal, *works)


def claim(journal, name="watch"):
    return SensorStore(journal).claim("", name, f"on {journal.node}")


def step(journal, row, state, fact_id="", **more):
    envelopes = [Envelope(Signal("tick", state, id=fact_id, source=f"/sensor/{row.name}"))]
    commit = Commit(row.id, row.epoch, 1.0, "{}", state=("Kind", str(state)), envelopes=envelopes, **more)
    return SensorStore(journal).commit([commit], 1.0)[0]


def raise_signal(journal, source="/emit", scope="", target="", now=1.0, maker=""):
    journal.signals.append(
        [Envelope(Signal("news", summary=source, source=source), scope, target, maker)], now
    )


def news(journal):
    return [(e.signal.node, e.signal.data) for e in journal.signals.between(0, journal.signals.head())]


def reader(journal, role=Role.LISTENER, **wanted):
    terms = Subscription(Filter(**{"consumer": "default"} | wanted), batch=100)
    consumer = Consumer(journal, ManualClock(), role, lambda: terms)
    consumer.join()
    return consumer


def summaries(consumer):
    return [] if isinstance(offer := consumer.take(), NotDue) else [s.summary for s in offer.wake.signals]


def test_each_node_has_its_own_sensor_of_one_name(node):
    a, b = node("a"), node("b")
    on_a = claim(a)
    on_b = claim(b)
    step(a, on_a, 1, "same id")
    step(b, on_b, 2, "same id")
    assert news(a) == [("a", 1), ("b", 2)]
    SensorStore(a).forget("", "watch")
    assert news(a) == [("b", 2)]
    assert SensorStore(b).saved(on_b.id, "Kind")[0] == "2"


def test_a_signal_reaches_each_nodes_listener_and_says_where_it_is_from(node):
    a, b = node("a"), node("b")
    here = reader(a)
    there = reader(b)
    raise_signal(a)
    here.succeed(offer := here.take())
    assert line(offer.wake.signals[0]) == "[sensorium sensor=emit id=1] /emit"
    (signal,) = there.take().wake.signals
    assert line(signal) == "[sensorium sensor=emit id=1 node=a] /emit"
    assert signal.to_json()["node"] == "a"


def test_another_nodes_projects_reach_a_listener_but_its_built_ins_do_not(node):
    server = node("server")
    laptop = node("laptop")
    listener = reader(laptop, scope="/home/me/shop", also=("",))
    raise_signal(server, "/sensor/errors", "/srv/shop")
    raise_signal(server, "/sensor/git", "/home/me/shop", maker=BUILT_IN)
    raise_signal(server, "/consumer/default", target="default")
    raise_signal(server, "/emit", target="default")
    raise_signal(laptop, "/sensor/other", "/home/me/other")
    assert summaries(listener) == ["/sensor/errors", "/emit"]


def test_no_reader_skips_a_row_under_concurrent_writers(node):
    def write(journal):
        for _ in range(40):
            raise_signal(journal)

    signals = node("reader").signals
    seen = []
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, node(name)) for name in "abcd"]
        while not all(writer.done() for writer in writers) or len(seen) < signals.head():
            page = signals.between(seen[-1] if seen else 0, 10**9)
            seen += [entry.signal.sequence for entry in page]
            assert seen == list(range(1, len(seen) + 1))
    assert len(seen) == 160


def test_a_lease_moves_with_state_gate_and_ids_and_its_old_holder_commits_nothing(node):
    a, b = node("a"), node("b")
    assert renew(a, WATCH, period=0) == {WATCH}
    step(a, old := claim(a), 1, "first", keys={"k": [1]})
    assert take_over(b, WATCH) == {WATCH}
    assert not step(a, old, 99).accepted
    new = claim(b)
    assert not step(a, claim(a), 99).accepted
    assert SensorStore(b).saved(new.id, "Kind") == ("1", {"k": [1]})
    assert not step(b, new, 1, "first").signals
    step(b, new, 2)
    assert news(a) == [("a", 1), ("b", 2)]


def test_a_node_that_has_just_come_back_lets_the_others_come_back_too(node):
    a, b = node("a"), node("b")
    renew(a, WATCH, period=0)
    step(a, row := claim(a), 1)
    assert renew(b, WATCH) == set()
    assert renew(a, WATCH) == {WATCH}
    assert step(a, row, 2).accepted


def test_work_spreads_once_its_holder_has_stopped_it(node):
    a = node("a")
    b = node("b")
    works = [Work("sensors", "", f"s{n}") for n in range(6)]
    assert renew(a, *works) == set(works)
    assert renew(b, *works) == set()
    assert len(kept := renew(a, *works, busy=works)) == 3
    assert renew(b, *works) == set()
    assert renew(a, *works, busy=kept) == kept
    assert renew(b, *works) == set(works) - kept
    a.nodes.leave("a")
    assert renew(b, *works) == set(works)


def test_a_retired_sensor_stays_retired_on_a_node_with_other_paths(node):
    a, b = node("a"), node("b")
    renew(a, WATCH, period=0)
    step(a, claim(a), 1, retire=True)
    take_over(b, WATCH)
    assert claim(b).retired


def test_state_and_ids_survive_a_change_of_run_on_either_way(node):
    a = node("a")
    step(a, claim(a), 1, "id")
    for works in ([WATCH], []):
        renew(a, *works)
        row = claim(a)
        assert SensorStore(a).saved(row.id, "Kind")[0] == "1"
        assert step(a, row, 1, "id").accepted
    assert len(news(a)) == 1


def test_remove_erases_a_leased_sensor_only_on_the_last_node_that_declares_it(node):
    a, b = node("a"), node("b")
    renew(a, WATCH)
    renew(b, WATCH)
    step(a, row := claim(a), 1)
    assert SensorStore(a).forget("", "watch") == ["b"]
    renew(a)
    assert (renew(b, WATCH), SensorStore(b).saved(claim(b).id, "Kind")[0], news(b)) == (
        {WATCH},
        "1",
        [("a", 1)],
    )
    assert SensorStore(b).forget("", "watch") == []
    assert (SensorStore(b).saved(row.id, "Kind")[0], news(b)) == (None, [])


def test_a_delivery_is_one_consumer_that_only_its_holder_moves(node):
    a, b = node("a"), node("b")
    renew(a, ALERT, period=0)
    on_a, on_b = (reader(each, Role.DELIVERY, consumer="alert", acts=True) for each in (a, b))
    raise_signal(a)
    stale = on_a.take()
    with pytest.raises(JournalUnavailable):
        a.nodes.require_fresh(ALERT)
    take_over(b, ALERT)
    with pytest.raises(LeaseLost):
        on_a.succeed(stale)
    on_b.succeed(on_b.take())
    assert summaries(on_a) == []


def test_a_silent_node_is_missed_once_and_one_that_left_is_not(node):
    a = node("a")
    b = node("b")
    c = node("c")
    renew(a)
    renew(b, period=0)
    renew(c)
    c.nodes.leave("c")
    assert a.nodes.presence_changes(3600) == {}
    assert (a.nodes.presence_changes(0), a.nodes.presence_changes(0)) == ({"b": False}, {})
    renew(b)
    assert (b.nodes.presence_changes(0), a.nodes.presence_changes(0)) == ({"b": True}, {})


def test_two_machines_cannot_be_up_under_one_name(node):
    a = node("a")
    a.nodes.renew("first", 3600, {})
    with pytest.raises(SensoriumError, match="node: NAME"):
        a.nodes.renew("second", 3600, {})
    a.nodes.leave("first")
    assert a.nodes.renew("second", 3600, {WATCH: Declaration("", "", True)}).keys() == {WATCH}


def test_one_node_trims_by_the_most_generous_settings(node):
    a, b = node("a"), node("b")
    renew(a, keep=(DAY, 2**40))
    renew(b, keep=(90 * DAY, 2**40))
    raise_signal(a)
    assert not any(retention.trim(a, 60 * DAY, DAY, 2**40))
    assert not any(retention.trim(b, 100 * DAY, 90 * DAY, 2**40))
    assert any(retention.trim(a, 100 * DAY, DAY, 2**40))


def test_lifecycle_events_stay_on_their_machine_unless_a_rule_raises_their_attention(node):
    a = node("a")
    home = Home.find()
    rules = list(enumerate([Rule(on="error.raised", attention="wake"), Rule(on="*")]))
    events = [LifecycleEvent(kind, 1, id=kind) for kind in ("tool.executed", "error.raised", "tool.executed")]
    record(a, home, rules, "", events, Masker())
    assert [entry.signal.type for entry in node("b").signals.since(0, 99)] == ["error.raised"]
    assert len(TriggerLog(home).file.read_text().splitlines()) == 2
