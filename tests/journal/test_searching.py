"""Finding and counting signals."""

from contextlib import closing

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sensorium.consumers.store import ConsumerStore
from sensorium.journal import Journal
from sensorium.journal.sqlite import Sqlite
from sensorium.model.filters import Envelope, Filter
from sensorium.model.patterns import Pattern
from sensorium.model.receipts import Outcome, Role
from sensorium.model.signals import Attention, Signal
from sensorium.sensing.store import SensorStore


def append(journal, *signals):
    journal.signals.append([Envelope(signal) for signal in signals], 1.0)


def dotted(*words):
    return st.lists(st.sampled_from(words), min_size=1, max_size=4).map(".".join)


ATTENTIONS = st.sampled_from(Attention)
SOURCES = st.sampled_from(["/emit", "/trigger"])
SIGNALS = st.builds(Signal, dotted("a", "A", "ab", "a_", "b"), attention=ATTENTIONS, source=SOURCES)
PATTERNS = dotted("a", "a_", "b", "*", "**").map(Pattern)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=50)
@given(st.lists(SIGNALS, max_size=8), st.none() | PATTERNS, st.none() | ATTENTIONS, st.none() | SOURCES)
def test_a_search_finds_just_what_matches(journal, signals, types, attention, source):
    append(journal, *signals)
    wanted = [
        each
        for each in journal.signals.since(0, journal.signals.head())
        if attention in (None, each.signal.attention) and source in (None, each.signal.source)
        if not types or types.matches(each.signal.type)
    ]
    found = journal.signals.backwards([""], source=source, attention=attention, types=types)
    assert list(found) == wanted[::-1]


def test_a_search_does_not_read_the_whole_journal(tmp_path):
    with closing(Sqlite(None)) as database:
        journal = Journal(database, tmp_path)
        steps = []

        def newest(**tests):
            steps.clear()
            found = next(journal.signals.backwards([""], **tests))
            assert len(steps) < 150, "thousands of steps, where a scan takes 250 or more"
            return found.signal.sequence

        append(journal, Signal("rare.thing", source="/emit", attention="urgent"))
        append(journal, Signal("common.thing", source="/trigger"))
        append(journal, *[Signal("common.thing", source="/emit")] * 50_000)
        database._connection.set_progress_handler(lambda: steps.append(1), 1000)
        assert newest(types=Pattern("**.rare.*")) == newest(attention=Attention.URGENT) == 1
        assert newest(source="/emit", types=Pattern("rare.*")) == 1
        assert newest(source="/trigger") == newest(source="/trigger", types=Pattern("common.*")) == 2
        assert newest(types=Pattern("*.thing")) == 50_002


def test_more_types_than_a_query_can_name_are_searched_too(journal, monkeypatch):
    monkeypatch.setattr("sensorium.journal.signals._MAX_TYPES_NAMED", 1)
    append(journal, *(Signal(each, source="/emit") for each in ("a.one", "b.two", "a.three")))
    found = journal.signals.backwards([""], types=Pattern("a.*"))
    assert [each.signal.type for each in found] == ["a.three", "a.one"]


def test_a_count_follows_what_is_added_cancelled_and_dropped(journal):
    def count():
        return journal.signals.count(Filter(types=("wanted",)), 0)

    append(journal, *(Signal("wanted", source=f"/sensor/{name}") for name in "abc"))
    assert count() == count() == 3
    SensorStore(journal).forget("", "a")
    append(journal, Signal("other", source="/emit"))
    assert count() == 2
    journal.database.execute("DELETE FROM signals WHERE sequence = 2")
    assert count() == 1
    append(journal, Signal("wanted", source="/emit"))
    assert count() == 2


def test_open_receipts_are_counted_up_to_a_limit_for_each_outcome(journal, monkeypatch):
    monkeypatch.setattr("sensorium.consumers.store.MAX_COUNTED", 5)
    reader = ConsumerStore(journal).join(Role.LISTENER, Filter("reader"), 0).id
    journal.signals.append([Envelope(Signal("news", source="/emit"))] * 10, 0)
    ConsumerStore(journal).give_receipts(reader, range(1, 9), Outcome.COUNTED, 0)
    ConsumerStore(journal).give_receipts(reader, [9], Outcome.PARKED, 0)
    assert ConsumerStore(journal).open_counts(reader) == {Outcome.COUNTED: 5, Outcome.PARKED: 1}
