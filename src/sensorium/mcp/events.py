"""Serves this project's wakes through MCP Events (SEP-3415), by poll and by push."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from mcp import MCPError
from mcp.server.context import ServerRequestContext
from mcp.server.extension import Extension, MethodBinding
from mcp.types import INTERNAL_ERROR, INVALID_PARAMS, PaginatedRequestParams, Result
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import Field, TypeAdapter, ValidationError

from sensorium.api.context import AppContext
from sensorium.consumers.rules.selection import NotDue
from sensorium.mcp.wake_feed import WAKE, Feed, Payload, open_feed
from sensorium.model.errors import SensoriumError, suggestion
from sensorium.model.settings import Settings
from sensorium.system import mcp_events
from sensorium.system.mcp_events import (
    Active,
    EventType,
    Frame,
    ListResult,
    PollParams,
    PollResult,
    StreamParams,
    SubscriptionParams,
)
from sensorium.system.paths import USER_SCOPE
from sensorium.system.racing import race
from sensorium.system.threads import call

MAX_WAKES_PER_POLL = 100
MAX_POLLED_SUBSCRIPTIONS = 20
NEXT_POLL_MS = 2000

_HEARTBEAT_MS = range(1000, 300_001)

Request = ServerRequestContext[Any, Any]


class Arguments(Settings):
    """Which wakes to get."""

    sensors: list[str] = Field(default_factory=list, max_length=100)
    """Only those of these sensors. By default, those of all."""


class _PolledFeeds:
    """Keeps polled feeds open, so that their project still has a listener between two polls."""

    def __init__(self, stack: AsyncExitStack) -> None:
        self.stack = stack
        self.lock = asyncio.Lock()
        self.by_sensors: dict[tuple[str, ...], Feed] = {}


class WakeEvents(Extension):
    """The extension, for `MCPServer(extensions=[…])`. It adds no tool and no instruction."""

    identifier = mcp_events.EXTENSION_ID

    def __init__(self, new_app: Callable[[], AppContext]) -> None:
        self._new_app = new_app

    def methods(self) -> Sequence[MethodBinding]:
        versions = frozenset(MODERN_PROTOCOL_VERSIONS)
        return [
            mcp_events.LIST.server_binding(self._list, protocol_versions=versions),
            mcp_events.POLL.server_binding(self._poll, protocol_versions=versions),
            mcp_events.STREAM.server_binding(self._stream, protocol_versions=versions),
        ]

    @asynccontextmanager
    async def extension_lifespan(self) -> AsyncIterator[_PolledFeeds]:
        async with AsyncExitStack() as stack:
            yield _PolledFeeds(stack)

    async def _list(self, _request: Request, _params: PaginatedRequestParams) -> ListResult:
        wake = EventType(
            name=WAKE,
            description="Something that this project's sensors watch needs attention.",
            delivery=["poll", "push"],
            input_schema=Arguments.model_json_schema(),
            payload_schema=TypeAdapter(Payload).json_schema(),
        )
        return ListResult(events=[wake])

    async def _poll(self, request: Request, params: PollParams) -> PollResult:
        sensors = await self._sensors(params)
        feeds = request.extension_state(self)
        async with feeds.lock:
            if sensors not in feeds.by_sensors:
                if len(feeds.by_sensors) >= MAX_POLLED_SUBSCRIPTIONS:
                    limit = {"limit": "subscriptions", "max": MAX_POLLED_SUBSCRIPTIONS}
                    raise MCPError(mcp_events.RESOURCE_EXHAUSTED, "too many subscriptions", limit)
                feeds.by_sensors[sensors] = await feeds.stack.enter_async_context(self._open(sensors))
        most = min(params.max_events or MAX_WAKES_PER_POLL, MAX_WAKES_PER_POLL)
        page = await feeds.by_sensors[sensors].read(params.cursor, most, params.max_age_ms)
        return PollResult(
            events=[event.model_copy(update={"cursor": None}) for event in page.events],
            cursor=page.end,
            truncated=page.truncated,
            has_more=page.has_more,
            next_poll_ms=NEXT_POLL_MS,
        )

    async def _stream(self, request: Request, params: StreamParams) -> Result:
        meta = {mcp_events.SUBSCRIPTION_ID: request.request_id}
        asked_ms = params.heartbeat_ms or mcp_events.DEFAULT_HEARTBEAT_MS
        heartbeat_ms = min(max(asked_ms, _HEARTBEAT_MS[0]), _HEARTBEAT_MS[-1])
        notify = request.session.notify
        cursor = params.cursor
        is_active = False

        async def send_news(feed: Feed) -> NotDue:
            nonlocal cursor, is_active
            while True:
                is_first = not is_active
                page = await feed.read(cursor, MAX_WAKES_PER_POLL, params.max_age_ms if is_first else None)
                if is_first or page.truncated:
                    active = Active(cursor=page.start, truncated=page.truncated, heartbeat_ms=heartbeat_ms)
                    await notify(mcp_events.ACTIVE, active.model_copy(update={"meta": meta}))
                for event in page.events:
                    await notify(mcp_events.EVENT, event.model_copy(update={"meta": meta}))
                cursor = page.end
                is_active = True
                if not (is_first or page.has_more):
                    return feed.waiting

        async def send_heartbeats() -> None:
            while True:
                await asyncio.sleep(heartbeat_ms / 1000)
                if is_active:
                    await notify(mcp_events.HEARTBEAT, Frame(cursor=cursor, _meta=meta))

        async with self._open(await self._sensors(params)) as feed:
            await race(feed.listener.loop.repeat(lambda: send_news(feed)), send_heartbeats())
        return Result(_meta=meta)

    async def _sensors(self, params: SubscriptionParams) -> tuple[str, ...]:
        """The sensors that a request asks for, or none for all. Raises `MCPError`."""
        if params.name != WAKE:
            raise MCPError(mcp_events.NOT_FOUND, f"the only event type is {WAKE}", {"kind": "event"})
        try:
            sensors = Arguments.model_validate(params.arguments or {}).sensors
        except ValidationError:
            raise MCPError(
                INVALID_PARAMS, "the only argument is `sensors`, a list of up to 100 names"
            ) from None
        # A client that resumes may name a removed sensor, whose last signals are still pending.
        if sensors and params.cursor is None:
            known = await call(self._sensor_names)
            for name in sorted(set(sensors) - known):
                raise MCPError(INVALID_PARAMS, f"there is no sensor {name!r:.80}{suggestion(name, known)}")
        return tuple(sorted(set(sensors)))

    def _sensor_names(self) -> set[str]:
        with self._new_app() as app:
            return {"emit", *(name for scope, name in app.plan().sensors if scope in (app.scope, USER_SCOPE))}

    @asynccontextmanager
    async def _open(self, sensors: tuple[str, ...]) -> AsyncIterator[Feed]:
        try:
            with self._new_app() as app:
                async with open_feed(app, sensors) as feed:
                    yield feed
        except SensoriumError as error:
            raise MCPError(INTERNAL_ERROR, str(error)) from None
