"""Decides which of a sensor's steps are kept in its history, and which must reach the disk at once."""

from collections.abc import Callable

from sensorium.model.readings import Change
from sensorium.model.text import Masker, cut
from sensorium.pipeline.gate import Decision
from sensorium.sensing.commits import Run
from sensorium.sensing.step import Step

_MAX_OUTPUT_CHARS = 8000
_MAX_REMARKS = 90
_MAX_DECISIONS = 1000


class RunLog:
    """Makes the runs that `why` shows, and remembers enough of the last ones to recognise a repeat."""

    def __init__(self, masker: Callable[[], Masker], last_run: float | None) -> None:
        self._masker = masker
        self._unwatched_since = last_run
        self._last_by_source: dict[str, object] = {}
        self._held: set[str | None] = set()
        """What the gate has been given to hold since the last signal: keys, and texts that have no key."""

    def masked(self, text: str) -> str:
        """A text as it may be stored."""
        return cut(self._masker().text(text), _MAX_OUTPUT_CHARS) if text else ""

    def is_repeat(self, step: Step, error: str, decisions: list[Decision], *, is_notable: bool) -> bool:
        """Whether a step looks just like its source's last one. The next is compared with this one."""
        outcome = error, step.output, step.remarks, decisions[:_MAX_DECISIONS]
        if outcome == self._last_by_source.get(step.source):
            return True
        if is_notable or step.is_run:
            self._last_by_source[step.source] = outcome
        return False

    def run_of(self, step: Step, error: str, decisions: list[Decision]) -> Run:
        """A step as the history keeps it. The first one also says since when nothing was watched."""
        remarks = [self.masked(remark) for remark in step.remarks[:_MAX_REMARKS]]
        since, self._unwatched_since = self._unwatched_since, None
        output = self.masked(step.output)
        return Run(0.0, error, output, remarks, decisions[:_MAX_DECISIONS], unwatched_since=since)

    def holds_news(self, decisions: list[Decision], *, has_signals: bool) -> bool:
        """Whether the gate now holds more than repeats of what it held before."""
        if has_signals or len(self._held) > _MAX_DECISIONS:
            self._held.clear()
        before = len(self._held)
        for each in () if has_signals else decisions:
            if isinstance(each.reading, Change):
                self._held.add(each.key or each.reading.message)
            elif each.is_waiting:
                self._held.add(each.key)
        return len(self._held) > before
