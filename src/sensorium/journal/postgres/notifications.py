"""Receives other machines' notifications by LISTEN, on a connection and a thread of its own."""

import os
import selectors
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

import psycopg

from sensorium.journal.postgres.server import Server
from sensorium.journal.postgres.session import Session, Statement

CHANNEL = "sensorium"

_RECONNECT_SECONDS = 0.5


@contextmanager
def listening(server: Server, own: str, on_news: Callable[[], object]) -> Iterator[None]:
    """Listen for other machines' notifications. Those that carry `own` are skipped."""
    ended, end = os.pipe()
    threading.Thread(
        target=_listen, args=(server, own, on_news, ended), name="sensorium-listen", daemon=True
    ).start()
    try:
        yield
    finally:
        os.close(end)  # The thread is not waited for, since it may be in the middle of connecting.


def _listen(server: Server, own: str, on_news: Callable[[], object], ended: int) -> None:
    with open(ended, "rb"), selectors.DefaultSelector() as selector, suppress(RuntimeError):  # A closed loop.
        selector.register(ended, selectors.EVENT_READ)
        pause = 0.0
        while not selector.select(pause):
            pause = _RECONNECT_SECONDS
            with suppress(psycopg.Error), closing(Session(server)) as session:
                session.ask([Statement(f"LISTEN {CHANNEL}")])
                on_news()  # For what was stored while nobody listened.
                selector.register(session.socket, selectors.EVENT_READ)
                try:
                    while True:
                        if {each.payload for each in session.connection.notifies(timeout=0)} - {own}:
                            on_news()
                        ready = {key.fd for key, _ in selector.select(server.silence_timeout)}
                        if ended in ready:
                            return
                        if not ready:  # A connection that hangs is as quiet as one with no news.
                            session.ask([Statement("SELECT 1")])
                finally:
                    selector.unregister(session.socket)
