"""A list as the source: one entry, with a key, a state and a health for each source."""

import asyncio

import pytest

from sensorium import Condition, Emit, Gives, PollingSensor, Retire, Runtime, Signal, Sources


class Hosts(PollingSensor):
    """Reports what `context["fleet"]` says of its host: "up", "down", "crash", "hang" or "gone"."""

    class Config(PollingSensor.Config):
        hosts: Sources[str]

        GIVES = Gives.CONDITIONS
        SOURCES_FIELD = "hosts"
        UNTIL = "up"

    async def handle_event(self, event, polls):
        (host,) = self.config.hosts
        polls = (polls or 0) + 1
        self.context["polls"][host] = polls
        state = self.context["fleet"].get(host, "up")
        if state == "crash":
            raise RuntimeError("no route")
        if state == "hang":
            await self.context.clock.wait(asyncio.Event(), None)
        if state == "gone":
            return polls, [Emit(Signal("host.gone")), Retire()]
        return polls, [Emit(Condition(state == "down", f"{host} is {state}"))]


@pytest.fixture
def fleet():
    return {"fleet": {}, "polls": {}}


def told(runtime):
    return [(signal.type, signal.subject) for signal in runtime.stored() if signal.attention.wakes]


async def test_each_source_has_its_key_and_a_single_one_has_none(runtime, clock, fleet):
    fleet["fleet"] |= {"a": "down", "c": "down"}
    await runtime.start(Hosts(hosts=["a", "b", "a"]), name="list", context=fleet)
    await clock.advance(5)
    await runtime.start(Hosts(hosts="c"), name="one", context=fleet)
    await clock.advance(5)
    assert told(runtime) == [("condition.met", "a"), ("condition.met", None)]


async def test_a_failing_source_is_named_and_neither_hides_nor_blinds_the_others(runtime, clock, fleet):
    fleet["fleet"]["a"] = "crash"
    handle = await runtime.start(Hosts(hosts=["a", "b"]), context=fleet)
    await clock.advance(125)
    assert told(runtime) == [("sensor.failed", "a")]
    assert handle.health.is_broken and "no route" in handle.health.last_error
    fleet["fleet"]["b"] = "down"
    await clock.advance(30)
    assert told(runtime)[1:] == [("condition.met", "b")]
    fleet["fleet"]["a"] = "up"
    await clock.advance(90)
    assert runtime.stored()[-1].type == "sensor.recovered" and not handle.health.is_broken


async def test_a_source_that_hangs_holds_up_no_other(runtime, clock, fleet, monkeypatch):
    monkeypatch.setattr("sensorium.sensing.runner._TIME_TO_FINISH", 0)
    fleet["fleet"] |= {"a": "hang", "b": "down"}
    await runtime.start(Hosts(hosts=["a", "b"]), context=fleet)
    await clock.advance(65)
    assert (fleet["polls"], told(runtime)) == ({"a": 1, "b": 3}, [("condition.met", "b")])


async def test_states_and_retirements_are_kept_apart_across_a_restart(tmp_path, clock, fleet):
    fleet["fleet"]["a"] = "gone"
    async with Runtime(tmp_path / "journal.db", clock=clock) as runtime:
        await runtime.start(Hosts(hosts=["a", "b"]), context=fleet)
        await clock.advance(35)
    async with Runtime(tmp_path / "journal.db", clock=clock) as runtime:
        handle = await runtime.start(Hosts(hosts=["a", "b"]), context=fleet)
        await clock.advance(5)
        assert (fleet["polls"], handle.retired) == ({"a": 1, "b": 3}, False)
        fleet["fleet"]["b"] = "gone"
        await clock.advance(30)
        assert handle.retired and told(runtime) == [("host.gone", "a"), ("host.gone", "b")]


async def test_until_waits_for_every_source(runtime, clock, fleet):
    fleet["fleet"]["b"] = "down"
    handle = await runtime.start(Hosts(hosts=["a", "b"], until="up"), context=fleet)
    await clock.advance(65)
    assert told(runtime) == []
    fleet["fleet"]["b"] = "up"
    await clock.advance(30)
    assert len(told(runtime)) == 1 and handle.retired


async def test_a_list_cut_down_to_one_source_does_not_hand_it_the_lists_state(runtime, clock, fleet):
    for hosts in (["a", "b"], ["a"]):
        handle = await runtime.start(Hosts(hosts=hosts), context=fleet)
        await clock.advance(5)
    assert handle.health.failures == 0


def test_sources_with_one_key_are_told_apart_without_showing_more_of_them():
    class Config(Hosts.Config):
        def source_key(self, source):
            return source.partition("?")[0]

    keys = list(Config(hosts=["a?token=1", "a?token=2", "b?token=3"]).configs_by_source())
    assert len(keys) == 3 and keys[2] == "b" and "token" not in "".join(keys)
