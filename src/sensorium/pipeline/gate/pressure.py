"""Whether a sensor is busy, in which case its repeats wait to share a wake."""

MAX_CALM_KEYS = 10
"""The most recurring keys that a calm sensor has: as many as one wake lists."""
WINDOW_SECONDS = 8 * 3600.0


class Pressure:
    """The keys that recurred most recently. A sensor is busy while many of them are recent.

    A key's first minute does not count, so that one failure with many messages leaves its sensor calm.
    """

    def __init__(self) -> None:
        self._seen: dict[str, float] = {}
        self._busy_until = float("-inf")

    def record(self, key: str, time: float) -> None:
        seen = self._seen
        seen[key] = time
        if len(seen) > MAX_CALM_KEYS + 1:
            del seen[min(seen, key=seen.__getitem__)]
        if len(seen) > MAX_CALM_KEYS:
            self._busy_until = min(seen.values()) + WINDOW_SECONDS

    def is_busy(self, now: float) -> bool:
        return now < self._busy_until
