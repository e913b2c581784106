"""Reading the trigger log."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

from sensorium.model.errors import BadInput, suggestion
from sensorium.model.patterns import Pattern
from sensorium.system.paths import Home
from sensorium.triggers.events import EVENT_TYPES
from sensorium.triggers.log import Line, Reader, TriggerLog

_POLL = 0.2


def tail(
    home: Home,
    *,
    types: Sequence[str] = (),
    since: float | None = None,
    follow: bool = False,
    warn: Callable[[str], None],
) -> Iterator[Line]:
    """Records from `since` (epoch seconds) on. `types` filters by the rule's `on` or the event's type."""
    event_types = {each for text in types for each in _event_types(text)}
    with closing(Reader(TriggerLog(home), warn)) as reader:
        while True:
            for record in reader.read():
                asked = not types or record["on"] in types or record["event"]["type"] in event_types
                if asked and (since is None or record["ts"] >= round(since * 1000)):
                    yield record
            if not follow:
                return
            time.sleep(_POLL)


def _event_types(text: str) -> list[str]:
    """The event types that a name or pattern selects. A bare `*` matches a rule's `on`, not a type."""
    selected = list(filter(Pattern(text).matches, EVENT_TYPES))
    if not selected and text != "*":
        hint = suggestion(text, EVENT_TYPES) or f"; write one of {', '.join(EVENT_TYPES)}"
        raise BadInput(f"--type: {text!r} is no lifecycle event{hint}")
    return selected
