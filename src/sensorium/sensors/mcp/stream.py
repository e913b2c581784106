"""One `events/stream` request, read as batches of events."""

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass

from mcp import Client, MCPError
from mcp.types import INTERNAL_ERROR, JSONRPCNotification

from sensorium.sensors.mcp.connection import Connection, ServerError
from sensorium.system import mcp_events
from sensorium.system.mcp_events import Active, Occurrence, PollResult, StreamParams

_MAX_WAITING = 200
_GATHER_SECONDS = 0.02
_MISSED_HEARTBEATS = 3
_MIN_HEARTBEAT_SECONDS = 1.0


@dataclass(frozen=True)
class UpstreamError:
    """The server cannot reach its own source for now. The stream stays open."""

    cause: str


@dataclass(frozen=True)
class StreamEnded:
    """The stream is over, after this many seconds."""

    cause: str
    lasted: float


class EventStream:
    """Yields pushed events in the shape of a poll's result, so that both are stored in the same way."""

    def __init__(self, connection: Connection, client: Client, params: StreamParams) -> None:
        self._connection = connection
        self._frames: asyncio.Queue[JSONRPCNotification] = asyncio.Queue(_MAX_WAITING)
        connection.frames = self._frames
        self._request = asyncio.create_task(client.request(mcp_events.STREAM, params))
        self._request.add_done_callback(lambda task: task.cancelled() or task.exception())
        self._cursor = params.cursor
        self._max_silence = 0.0

    async def confirmation(self) -> PollResult:
        """Wait until the server says that the stream is active. If it does not, the stream is closed."""
        try:
            while (frame := await self._next_frame()).method != mcp_events.ACTIVE.name:
                if frame.method == mcp_events.TERMINATED_NOTIFICATION:
                    raise _error_of(frame)
            batch = PollResult(events=[])
            self._add(frame, batch)
            return batch
        except BaseException:
            self._close()
            raise

    async def batches(self) -> AsyncIterator[PollResult | UpstreamError | StreamEnded]:
        """What comes after the confirmation. The last item is always a `StreamEnded`."""
        began = time.monotonic()
        try:
            while True:
                async with asyncio.timeout(self._max_silence):
                    frames = [await self._next_frame()]
                await asyncio.sleep(_GATHER_SECONDS)  # A burst then costs few commits.
                frames += [self._frames.get_nowait() for _ in range(self._frames.qsize())]
                batch = PollResult(events=[])
                has_updates = False
                for frame in frames:
                    if frame.method not in (
                        mcp_events.ERROR_NOTIFICATION,
                        mcp_events.TERMINATED_NOTIFICATION,
                    ):
                        has_updates |= self._add(frame, batch)
                        continue
                    if has_updates:
                        yield batch
                        batch = PollResult(events=[])
                        has_updates = False
                    error = _error_of(frame)
                    if frame.method == mcp_events.TERMINATED_NOTIFICATION:
                        raise error
                    yield UpstreamError(self._connection.quoted(error.message, error.data))
                if has_updates:
                    yield batch
        except ServerError as error:
            failure = error
        except Exception as error:
            failure = self._connection.failure(error, self._max_silence)
            if failure.code is None:
                await self._connection.close()
        finally:
            self._close()
        yield StreamEnded(str(failure), time.monotonic() - began)

    def _add(self, frame: JSONRPCNotification, batch: PollResult) -> bool:
        """Add a frame to the batch, unless it is of a sort that this client does not know."""
        params = frame.params or {}
        if frame.method == mcp_events.ACTIVE.name:
            active = Active.model_validate(params)
            batch.truncated = batch.truncated or active.truncated
            self._cursor = active.cursor
            self._max_silence = _MISSED_HEARTBEATS * max(active.heartbeat_ms / 1000, _MIN_HEARTBEAT_SECONDS)
        elif frame.method in (mcp_events.EVENT.name, mcp_events.HEARTBEAT.name):
            event = Occurrence.model_validate(params)
            self._cursor = self._cursor if event.cursor is None else event.cursor
            if frame.method == mcp_events.EVENT.name:
                batch.events.append(event)
        else:
            return False
        batch.cursor = self._cursor
        return True

    async def _next_frame(self) -> JSONRPCNotification:
        """The next notification. Raises once the request has ended and all of its frames are taken."""
        getting = asyncio.create_task(self._frames.get())
        try:
            await asyncio.wait([getting, self._request], return_when=asyncio.FIRST_COMPLETED)
            if getting.done() or not self._frames.empty():
                return await getting
        finally:
            getting.cancel()
        self._request.result()
        raise ServerError("it closed the stream")

    def _close(self) -> None:
        self._request.cancel()
        self._connection.frames = None
        while not self._frames.empty():  # Otherwise the connection could block on the full queue.
            self._frames.get_nowait()


def _error_of(frame: JSONRPCNotification) -> MCPError:
    error = (frame.params or {}).get("error")
    error = error if isinstance(error, dict) else {}
    return MCPError(INTERNAL_ERROR, str(error.get("message") or "it gave no cause"), error.get("data"))
