"""Whatever comes, the gate accounts for every reading, and a restart at any step changes nothing."""

from collections import Counter
from dataclasses import replace
from itertools import accumulate, pairwise

from hypothesis import given
from hypothesis import strategies as st

from sensorium.model.readings import Change, Condition, Value
from sensorium.model.signals import END_REASON
from sensorium.pipeline.gate import Edit
from tests.pipeline.timeline import START, CrowdedTimeline, Timeline

keys = st.sampled_from([None, "a", "b"])
texts = st.sampled_from(["x", "y", "z 1", "z 2", ""])
changes = st.builds(
    Change, st.sampled_from([0, 0.5, 2, 3, 9]), texts, keys, st.none(), st.sampled_from([1, 1, 40])
)
conditions = st.builds(Condition, st.booleans(), texts, keys, st.sampled_from([None, 1, {"n": 2}]))
values = st.builds(Value, st.sampled_from([1, 4, 9, "7%", "down"]), texts, keys)
timelines = st.sampled_from([Timeline, CrowdedTimeline])
settings = st.fixed_dictionaries(
    {
        "threshold": st.sampled_from([0, 2, 10]),
        "cooldown": st.sampled_from([0, 45, 5000]),
        "for": st.sampled_from([0, 20]),
        "trigger": st.sampled_from(["becomes_true", "while_true", "flips", "data_changes"]),
        "habituation": st.booleans(),
        "above": st.sampled_from([None, 5]),
        "engagement": st.sampled_from([{}, {"burst_threshold": 1, "decay_per_minute": 0}]),
    }
)


def runs(readings, waits=(0, 1, 10, 70, 200, 1300, 4000, 100_000)):
    """Runs, each with its time and whether a restart comes before it."""
    steps = st.tuples(st.sampled_from(waits), st.booleans(), st.lists(readings, max_size=3))
    return st.lists(steps, min_size=5, max_size=40).map(
        lambda steps: [(t, *step[1:]) for t, step in zip(accumulate(s[0] for s in steps), steps, strict=True)]
    )


def played(chosen, steps, restarts=True, timeline=Timeline):
    line = timeline(**chosen)
    for time, restart, readings in steps:
        if restart and restarts:
            line.restart()
        line.at(time, *readings)
    return line.drain()


def counts(line):
    told = Counter()
    for signal in line.signals:
        told[signal.subject] += signal.data["count"]
    return told


def sent(steps):
    return sum((Counter({c.key: c.count}) for _, _, readings in steps for c in readings), Counter())


@given(settings, runs(changes | conditions | values), timelines)
def test_every_reading_gets_a_reason_and_a_restart_changes_nothing(chosen, steps, timeline):
    line = played(chosen, steps, timeline=timeline)
    unbroken = played(chosen, steps, restarts=False, timeline=timeline)
    assert (line.told, line.decisions) == (unbroken.told, unbroken.decisions)
    judged = Counter(
        id(decision.reading) for decision in line.decisions if decision.reading and decision.reason
    )
    assert judged == Counter(id(reading) for _, _, readings in steps for reading in readings)


@given(settings, runs(changes), timelines)
def test_every_change_is_told_once_and_within_three_hours(chosen, steps, timeline):
    line = played(chosen, steps, timeline=timeline)
    assert counts(line) == sent(steps)
    longest = 10_800 if chosen["habituation"] else max(3600, chosen["cooldown"]) + 60
    for time, _, _ in steps:
        due = sent([step for step in steps if step[0] <= time]).total()
        assert sum(signal.data["count"] for at, signal in line.told if at <= time + longest) >= due


@given(st.lists(st.tuples(st.integers(0, 3 * 3600), st.sampled_from("abc")), max_size=40))
def test_a_key_that_does_not_chatter_wakes_within_three_hours_whatever_other_keys_do(steps):
    line = CrowdedTimeline()
    seen = []
    owed = []
    for wait, key in steps:
        line.at(line.now + wait, Change(3, "failed", key))
        ages = [line.now - time for time, each in seen if each == key and line.now - time < 6 * 3600]
        if len(ages) < 4 and all(age >= 900 for age in ages):
            owed.append((line.now, key))
        seen.append((line.now, key))
    woken = [(time, signal.subject) for time, signal in line.drain().told if signal.attention.wakes]
    for came, key in owed:
        assert any(came <= time <= came + 10_800 for time, subject in woken if subject == key)


@given(st.lists(settings, min_size=3, max_size=3), runs(changes, waits=(0, 10, 1300, 10**6)))
def test_no_change_is_lost_when_the_settings_change_or_the_clock_jumps(choices, steps):
    line = Timeline()
    for n, (time, restart, readings) in enumerate(steps):
        if restart:
            line.restart(**choices[n % 3])
        line.jump(time, *readings)
    assert counts(line.until(line.now + 10_801)) == sent(steps)


@given(settings, runs(conditions))
def test_flips_alternate_respect_the_cooldown_and_end_on_the_truth(chosen, steps):
    line = played(chosen | {"trigger": "flips"}, steps)
    for key, met in {each.key: each.met for _, _, readings in steps for each in readings}.items():
        told = [(time, signal.type == "condition.met") for time, signal in line.told if signal.subject == key]
        states = [False, *(state for _, state in told)]
        assert states[-1] == met
        assert all(one != other for one, other in pairwise(states))
        assert all(b - a >= chosen["cooldown"] for a, b in pairwise(sorted({time for time, _ in told})))


@given(settings, runs(conditions), st.booleans())
def test_the_last_signal_of_a_condition_is_its_present_state(chosen, steps, forgets):
    line = played(chosen, steps)
    if forgets:
        line.keep(line.gate.resume(START + line.now, Edit(is_removed=lambda _: True)))
        assert not line.saved
    for key, met in {each.key: each.met for _, _, readings in steps for each in readings}.items():
        states = [False, *(each.type == "condition.met" for each in line.signals if each.subject == key)]
        assert states[-1] == (met and not forgets)


@given(settings, runs(conditions, waits=(0, 10, 70, 400)))
def test_with_expiry_and_edits_only_a_false_reading_is_told_as_a_recovery(chosen, steps):
    line = Timeline(**chosen)
    line.keep(line.gate.resume(START, Edit()))
    for time, is_edited, readings in steps:
        line.at(time, *(replace(each, expires_after=120) for each in readings))
        if is_edited:
            line.restart()
            line.keep(line.gate.resume(START + time, Edit(has_new_picks=True, has_new_limits=True)))
    line.drain()
    for key in {signal.subject for signal in line.signals}:
        told = [(time, signal) for time, signal in line.told if signal.subject == key]
        assert told[-1][1].type == "condition.cleared"
        recoveries = [at for at, each in told if each.type == "condition.cleared" and not has_reason(each)]
        false_at = [at for at, _, readings in steps for each in readings if each.key == key and not each.met]
        assert all(false_at and false_at[0] <= at for at in recoveries)
        assert not any(each.attention.wakes for _, each in told if has_reason(each))
        if chosen["trigger"] == "flips":
            assert all(one.type != other.type for (_, one), (_, other) in pairwise(told))


def has_reason(signal):
    return isinstance(signal.data, dict) and END_REASON in signal.data
