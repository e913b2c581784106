from dataclasses import replace

import pytest

from sensorium import Signal
from sensorium.model.filters import Envelope, Filter
from sensorium.model.patterns import Pattern
from sensorium.model.text import Masker
from sensorium.pipeline.intake import take_in
from sensorium.sensing.commits import Commit, Run
from sensorium.sensing.store import SensorStore


def step(row, state, **more):
    envelopes = [Envelope(Signal("tick", {"n": state}, source=f"/sensor/{row.name}"))]
    return Commit(row.id, row.epoch, 1.0, "{}", state=("Kind", str(state)), envelopes=envelopes, **more)


def stored(journal):
    return [entry.signal.data["n"] for entry in journal.signals.between(0, journal.signals.head())]


def test_state_gate_and_signals_are_stored_together_or_not_at_all(journal):
    row = SensorStore(journal).claim("", "s", "")
    SensorStore(journal).commit([step(row, 1, keys={"a": [1], "b": [2]})], 1.0)
    with pytest.raises(ZeroDivisionError), journal.transaction():
        SensorStore(journal).commit([step(row, 2, keys={"a": None})], 2.0)
        raise ZeroDivisionError
    assert SensorStore(journal).saved(row.id, "Kind") == ("1", {"a": [1], "b": [2]})
    assert stored(journal) == [1]


def test_an_earlier_claim_commits_nothing(journal):
    old, new = SensorStore(journal).claim("", "s", ""), SensorStore(journal).claim("", "s", "")
    results = SensorStore(journal).commit([step(old, 1), step(new, 2)], 1.0)
    assert [result.accepted for result in results] == [False, True]
    assert stored(journal) == [2]


def test_remove_cancels_signals_and_silences_a_run_in_progress(journal):
    row = SensorStore(journal).claim("", "s", "")
    other = SensorStore(journal).claim("", "other", "")
    SensorStore(journal).commit([step(row, 1), step(other, 2)], 1.0)
    SensorStore(journal).forget("", "s")
    SensorStore(journal).commit([step(row, 3)], 1.0)
    assert stored(journal) == [2]
    assert SensorStore(journal).saved(SensorStore(journal).claim("", "s", "").id, "Kind") == (None, {})


def test_state_is_not_offered_to_another_kind(journal):
    row = SensorStore(journal).claim("", "s", "")
    SensorStore(journal).commit([step(row, 1)], 1.0)
    assert SensorStore(journal).saved(row.id, "Other")[0] is None


def test_retirement_lasts_until_the_settings_change(journal):
    SensorStore(journal).commit([step(SensorStore(journal).claim("", "s", "one"), 1, retire=True)], 1.0)
    assert SensorStore(journal).claim("", "s", "one").retired
    assert not SensorStore(journal).claim("", "s", "two").retired


def test_the_last_of_a_sensors_steps_in_one_group_is_what_is_saved(journal):
    row = SensorStore(journal).claim("", "s", "")
    steps = [
        step(row, 1, keys={"a": [1], "b": [1]}, run=Run(0, output="one")),
        step(row, 2, keys={"a": None, "b": None}, run=Run(0, output="two")),
        step(row, 3, keys={"b": [3]}),
    ]
    SensorStore(journal).commit(steps, 1.0)
    assert SensorStore(journal).saved(row.id, "Kind") == ("3", {"b": [3]})
    assert [(run.output, run.signals) for run in SensorStore(journal).history("", "s")] == [
        ("one", [1]),
        ("two", [2]),
    ]


@pytest.mark.parametrize(
    "text", ["it's; --", "back\\slash \\' ?, %s $1", "VALUES (?, ?)", "é 🙂", "\0 \ud800"]
)
def test_text_comes_back_as_it_went_in(journal, text):
    row = SensorStore(journal).claim("", "s", "")
    fact = take_in(Signal("fact", {text: text}, text, text, text, time=1e9 + 0.1234567), Masker())
    envelopes = [Envelope(replace(fact, source="/sensor/s"))] * 2
    commit = Commit(
        row.id, row.epoch, 1.0, "{}", keys={text: [text]}, envelopes=envelopes, run=Run(0, output=text)
    )
    ((appended,),) = [result.signals for result in SensorStore(journal).commit([commit], 1.0)]
    assert journal.signals.get(1).signal == appended
    assert appended.data[text] == text
    assert SensorStore(journal).saved(row.id, "Kind")[1] == {text: [text]}


def test_the_timeline_is_read_backwards_by_pattern(journal):
    kinds = ["order.made", "order.made.late", "stock.low", "order.paid"]
    journal.signals.append([Envelope(Signal(kind, source="/emit")) for kind in kinds], 1.0)
    found = journal.signals.backwards([""], types=Pattern("order.*"))
    assert [entry.signal.type for entry in found] == ["order.paid", "order.made"]
    assert journal.signals.count(Filter(types=("order.**",)), 1) == 2
