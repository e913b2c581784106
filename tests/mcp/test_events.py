"""`sensorium mcp` as a server of MCP Events, for the official TypeScript client and in process."""

import asyncio
import json
import os
from contextlib import asynccontextmanager

import pytest
from mcp import Client, MCPError
from mcp.client import NotificationFilter

from sensorium.api.context import AppContext
from sensorium.api.signals import Emitter
from sensorium.consumers.presence import present
from sensorium.mcp.server import build
from sensorium.model.signals import Signal
from sensorium.system import mcp_events
from sensorium.system.mcp_events import PollParams, StreamParams
from sensorium.system.paths import Home, Project
from tests.cli_harness import SENSORIUM, Running, eventually
from tests.config.workspace import write
from tests.mcp.agent import summaries
from tests.mcp.typescript_sdk import peer_command

WAKE = "sensorium.wake"


def configure(**governor):
    write(Home.find().config_file, json.dumps({"governor": {"base_cooldown": 0} | governor}))


def emit(folder, *summaries, attention="wake"):
    with AppContext(Home.find(), Project(folder)) as app:
        Emitter(app).emit([Signal("news", None, summary, attention=attention) for summary in summaries])


def told(result):
    return [summaries(event.data) for event in result.events]


@pytest.fixture
def connect(project, monkeypatch):
    """Gives a function that polls a server in this process. No runtime is started."""
    monkeypatch.setattr("sensorium.api.listening.is_up", lambda home: True)
    configure()

    @asynccontextmanager
    async def connected(**options):
        async with Client(build(AppContext(Home.find(), Project(project))), **options) as client:
            yield lambda cursor=None, **params: client.request(
                mcp_events.POLL, PollParams(**{"name": WAKE, "cursor": cursor} | params)
            )

    return connected


def test_the_official_client_resumes_through_restarts_of_the_server_and_the_runtime(cli, project, tmp_path):
    def subscribe(delivery, cursor):
        options = json.dumps({"name": WAKE, "delivery": delivery, "cursor": cursor})
        return Running([*peer_command("client.mjs", tmp_path), SENSORIUM, options], cwd=project)

    def next_event():
        return json.loads(client.line('"event"'))["event"]

    configure()
    emit(project, "history")
    client = subscribe("push", None)
    try:
        subscribed = json.loads(client.line())
        assert subscribed["subscribed"] == "push"
        emit(project, "one")
        first = next_event()
        assert summaries(first["data"]) == ["one"]
        assert (client.stop(), client.errors) == ([], [])

        cli("daemon", "stop")
        emit(project, "two")
        # As if it had died before it could store the first event.
        client = subscribe("poll", subscribed["cursor"])
        assert next_event()["eventId"] == first["eventId"]
        assert summaries(next_event()["data"]) == ["two"]
    finally:
        unread = client.stop()
    assert (unread, client.errors) == ([], [])


async def test_a_stream_resumes_beats_and_ends_its_listener_when_cancelled(connect, project):
    async with connect() as poll:
        start = (await poll()).cursor
        emit(project, "one")
        await poll(start)
    frames = []
    with AppContext(Home.find(), Project(project)) as app:
        async with Client(build(app), middleware=[NotificationFilter(frames.append)]) as client:
            params = StreamParams(name=WAKE, cursor=start, heartbeat_ms=1)
            stream = asyncio.create_task(client.request(mcp_events.STREAM, params))
            await eventually(lambda: frames)
            emit(project, "two")
            await eventually(lambda: frames[-1].method.endswith("heartbeat") and "two" in str(frames))
            stream.cancel()
            await eventually(lambda: not present(app.journal.run_dir))
    active, *events = [frame.params for frame in frames if not frame.method.endswith("heartbeat")]
    assert (active["cursor"], active["truncated"], active["heartbeatMs"]) == (start, False, 1000)
    assert [summaries(event["data"]) for event in events] == [["one"], ["two"]]
    assert frames[-1].params["cursor"] == events[-1]["cursor"]


async def test_the_budget_holds_wakes_back_and_a_replay_costs_none_of_it(connect, project):
    configure(max_per_hour=2)
    async with connect() as poll:
        start = cursor = (await poll()).cursor
        results = []
        for summary in "one", "two", "three":
            emit(project, summary)
            results.append(await poll(cursor))
            cursor = results[-1].cursor
        assert list(map(told, results)) == [[["one"]], [["two"]], []]
        async with connect() as other:
            await other()  # A newcomer lets nothing past the budget.
            assert told(await other(start)) == [["one"], ["two"]]
        emit(project, "fire", attention="urgent")
        assert {"fire", "three"} <= set(*told(await poll(cursor)))


async def test_no_fact_of_a_burst_is_only_counted_and_pages_end_at_their_cursor(connect, project):
    configure(max_per_window=100)
    facts = [f"order {n}" for n in range(120)]
    async with connect() as poll:
        start = (result := await poll()).cursor
        emit(project, *facts)
        got = []
        while (result := await poll(result.cursor)).events:
            assert result.has_more
            got += [summary for wake in told(result) for summary in wake]
        assert (got, result.has_more) == (facts, False)
        page = await poll(start, max_events=2)
        assert (len(page.events), page.has_more, len((await poll(page.cursor)).events)) == (2, True, 1)


async def test_a_newcomer_starts_from_now_and_takes_nothing_from_a_client_that_is_away(connect, project):
    async with connect() as poll:
        away = (await poll()).cursor
    emit(project, "while away")
    async with connect() as poll:
        newcomer = (await poll()).cursor
        emit(project, "later")
        assert told(await poll(newcomer)) == [["later"]]
        assert told(await poll(away)) == [["while away"], ["later"]]


async def test_wakes_that_cannot_be_replayed_are_a_gap(connect, project, monkeypatch):
    monkeypatch.setattr("sensorium.consumers.runs.RUNS_PER_CONSUMER", 1)
    async with connect() as poll:
        start = cursor = (await poll()).cursor
        for summary in "one", "two":
            emit(project, summary)
            cursor = (await poll(cursor)).cursor
        result = await poll(start)
        assert (told(result), result.truncated, result.cursor) == ([["two"]], True, cursor)
        for stale in {"cursor": start, "max_age_ms": 0}, {"cursor": "abc-1"}, {"cursor": cursor + "0"}:
            result = await poll(**stale)
            assert (told(result), result.truncated, result.cursor) == ([], True, cursor)
        assert not (await poll(cursor)).truncated


async def test_a_client_gets_only_this_project_and_the_sensors_that_it_names(connect, project, tmp_path):
    write(Home.find().config_file, "sensors: {disk: {command: 'true'}}")
    (tmp_path / "other").mkdir()
    async with connect() as poll:
        of_all = (await poll()).cursor
        of_disk = (await poll(arguments={"sensors": ["disk"]})).cursor
        emit(tmp_path / "other", "theirs")
        emit(project, "ours")
        assert told(await poll(of_all)) == [["ours"]]
        assert told(await poll(of_disk, arguments={"sensors": ["disk"]})) == []


async def test_a_request_that_cannot_be_served_gets_the_code_of_the_specification(connect):
    async def error(poll, **params):
        with pytest.raises(MCPError) as raised:
            await poll(**params)
        return raised.value.code

    async with connect() as poll:
        assert await error(poll, name="email.received") == -32023
        assert await error(poll, arguments={"sensor": "disk"}) == -32602
        assert await error(poll, arguments={"sensors": ["no-such"]}) == -32602
    async with connect(mode="legacy") as poll:
        assert await error(poll) == -32601


async def test_an_agent_needs_approval_for_a_url_or_to_allow_writes(cli, project):
    async with Client(build(AppContext(Home.find(), Project(project)))) as client:
        for name, settings in {
            "remote": {"mcp": "https://mcp.example/mcp", "event": "incident.created"},
            "writer": {"mcp": ["touch", "ran"], "tool": "purge", "allow_writes": True},
        }.items():
            made = await client.call_tool("set_sensor", {"name": name, "settings": settings})
            assert f"sensorium approve {name}" in made.content[0].text
    with AppContext(Home.find(), Project(project)) as app:
        requests = app.plan().sensors[app.scope, "writer"].agent.permission_requests
    assert any("calling the tool purge" in text for text in requests)
    assert not os.path.exists("ran")
