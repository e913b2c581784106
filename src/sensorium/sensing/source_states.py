"""The stored state of a sensor, which for a list of sources holds a state for each."""

import json
from collections.abc import Sequence

_LIST = '{"sensorium.sources":'


class SourceStates:
    """States as JSON, by source. A sensor with a single source has the key "", and is stored as it is."""

    def __init__(self, stored: str | None, sources: Sequence[str]) -> None:
        self._sources = sources
        self._states: dict[str, str] = {}
        self._ended: set[str] = set()
        self.changed = False
        if stored is None or stored.startswith(_LIST) != bool(sources):
            return
        if not sources:
            self._states[""] = stored
            return
        states, ended = json.loads(stored).values()
        self._states = {
            key: json.dumps(states[key], separators=(",", ":")) for key in sources if key in states
        }
        if not set(sources) <= set(ended):  # Else the whole sensor had retired, and has been started anew.
            self._ended = set(ended) & set(sources)

    def __contains__(self, source: str) -> bool:
        return source in (self._sources or [""])

    def get(self, source: str) -> str | None:
        return self._states.get(source)

    def put(self, source: str, state: str) -> None:
        if state != self._states.get(source):
            self._states[source] = state
            self.changed = True

    def end(self, source: str) -> bool:
        """Note that a source has retired. Return whether it was the last."""
        self._ended.add(source)
        self.changed |= bool(self._sources)
        return len(self._ended) >= len(self._sources)

    def has_ended(self, source: str) -> bool:
        return bool(source) and source in self._ended

    def take(self) -> str:
        """What to store. Call it only if `changed`."""
        self.changed = False
        if not self._sources:
            return self._states[""]
        states = ",".join(f"{json.dumps(key)}:{state}" for key, state in self._states.items())
        return f'{_LIST}{{{states}}},"ended":{json.dumps(sorted(self._ended))}}}'
