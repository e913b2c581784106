import asyncio
import gc
import logging
import select
import signal
import socket

import pytest

from sensorium.model.errors import SensoriumError
from sensorium.system import serving as module
from sensorium.system.serving import bind, serving
from tests.cli_harness import eventually


async def hello(scope, receive, send):
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": b"hello"})


async def ask(port, request=b"GET / HTTP/1.0\r\n\r\n"):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(request)
    try:
        return await reader.read()
    finally:
        writer.close()


async def test_it_serves_quietly_with_no_signal_handlers_and_frees_the_port(caplog, capfd):
    caplog.set_level(logging.INFO)
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    port = 0
    for _ in range(2):
        port = (listener := bind("127.0.0.1", port)).getsockname()[1]
        async with serving(hello, listener):
            assert b"hello" in await ask(port)
            assert b" 400 " in await ask(port, b"not http\r\n\r\n")
            assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == handlers
    assert (caplog.text, *capfd.readouterr()) == ("", "", "")


def test_a_connection_sends_small_writes_at_once():
    with (
        bind("127.0.0.1", 0) as listener,
        socket.create_connection(listener.getsockname()),
        listener.accept()[0] as connection,
    ):
        assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_a_port_in_use_is_a_clear_error():
    with bind("127.0.0.1", 0) as taken, pytest.raises(SensoriumError, match="the port is in use"):
        bind(*taken.getsockname())


@pytest.mark.parametrize(("work", "grace", "answered"), [(0.05, 30, True), (3600, 0.05, False)])
async def test_a_request_in_progress_gets_a_while_to_end(monkeypatch, caplog, work, grace, answered):
    monkeypatch.setattr(module, "SHUTDOWN_TIMEOUT", grace)
    started = asyncio.Event()

    async def slow(*call):
        started.set()
        await asyncio.sleep(work)
        await hello(*call)

    listener = bind("127.0.0.1", 0)
    async with serving(slow, listener):
        asking = asyncio.create_task(ask(listener.getsockname()[1]))
        await started.wait()
    assert (b"hello" in await asking, caplog.text) == (answered, "")
    assert asyncio.all_tasks() == {asyncio.current_task()}


@pytest.mark.parametrize("turns", range(5))
async def test_a_connection_that_arrives_as_it_stops_is_closed(turns):
    async def app(scope, receive, send):
        raise AssertionError("no request was sent")

    listener = bind("127.0.0.1", 0)
    gc.disable()  # Else a collection would close what was left open.
    try:
        async with serving(app, listener):
            client = socket.create_connection(listener.getsockname())
            for _ in range(turns):
                await asyncio.sleep(0)
        with client:
            await eventually(lambda: select.select([client], [], [], 0)[0])
    finally:
        gc.enable()
