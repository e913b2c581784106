"""What was true of each key at each moment, worked out from the readings and the steps alone.

Where the rules leave room, a question has two answers: with `surely` the narrowest, and without it the
widest. Each check takes the one that is kinder to the runtime.
"""

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass

from tests.incidents.histories.history import MINUTE, POLL

SAME_INCIDENT = 10 * MINUTE
VANISHING = 4 * POLL
"""A key has vanished after three polls without it. A restart may add one."""
MARGIN = 5
"""Events that are closer than this may have come in either order."""


@dataclass(frozen=True)
class Span:
    start: float
    end: float

    def __contains__(self, time):
        return self.start <= time < self.end


def within(spans, time):
    return any(time in span for span in spans)


def command_spans(steps, action, name, *, surely=False):
    """When a `mute` or an `ack` of this sensor held. A second one surely holds only on its own terms."""
    ends = (f"un{action}", action) if surely else (f"un{action}",)
    own = [step for step in steps if step.target == name]
    spans = []
    for place, step in enumerate(own):
        if step.action == action:
            undone = [later.time for later in own[place + 1 :] if later.action in ends]
            spans.append(Span(step.time, min([step.time + step.value, *undone])))
    return spans


class Key:
    """One key of a sensor of conditions, values or changes. `after` is 0 if nobody is paged."""

    def __init__(self, name, sensor, record, after):
        self.name = name
        self.sensor = sensor
        self.return_seconds = SAME_INCIDENT if sensor.has_state else max(SAME_INCIDENT, after)
        """It is the same incident if it returns within this time."""
        self._readings = record.readings[name]
        self._times = [time for time, _ in self._readings]
        self._resolves = [
            step.time for step in record.steps if (step.action, step.target) == ("resolve", sensor.name)
        ]
        self.outages = self._outages()
        self._latest_ends = {outage: self._latest_end(outage) for outage in self.outages}
        self._incidents = {surely: self._join_outages(surely) for surely in (False, True)}
        self.mutes = command_spans(record.steps, "mute", sensor.name)
        self._acks = {
            surely: command_spans(record.steps, "ack", sensor.name, surely=surely) for surely in (False, True)
        }

    def _outages(self):
        """From each first wrong reading to the first that is normal or lacks the key."""
        outages, start = [], None
        for time, state in self._readings:
            if state == "wrong" and start is None:
                start = time
            elif state in ("normal", "vanish") and start is not None:
                outages.append(Span(start, time))
                start = None
        return outages if start is None else [*outages, Span(start, math.inf)]

    def _join_outages(self, surely):
        """The outages of each incident, by rule 3."""
        incidents = []
        for outage in self.outages:
            if incidents and self._is_return(incidents[-1][-1], outage, surely):
                incidents[-1].append(outage)
            else:
                incidents.append([outage])
        return incidents

    def _is_return(self, earlier, outage, surely):
        if not surely:
            # A change goes on until someone has handled it, however long ago it last came.
            return self.sensor.kind == "change" or outage.start < self.latest_end(earlier) + SAME_INCIDENT
        if self.state(earlier.end) == "vanish" or self._resolved_in(earlier.start, outage.start):
            return False
        last_wrong = self._times[self._times.index(earlier.end) - 1]
        end = earlier.end if self.sensor.has_state else last_wrong
        return outage.start < end + self.return_seconds - MARGIN

    def _resolved_in(self, start, end):
        return any(start - MARGIN <= time <= end + MARGIN for time in self._resolves)

    def latest_end(self, outage):
        """By when the runtime knows that an outage is over."""
        return self._latest_ends[outage]

    def _latest_end(self, outage):
        later = [(time, state) for time, state in self._readings if time >= outage.end and state != "blind"]
        ends = (time for time, state in later if state != "vanish")
        polls = [time for time, _ in later[VANISHING // POLL + 2 :]]
        return min(next(ends, math.inf), *polls[:1], math.inf) + MARGIN

    def state(self, time):
        """What the latest poll found."""
        place = bisect_right(self._times, time)
        return self._readings[place - 1][1] if place else "normal"

    def states(self, start, end):
        """All that was found between two times, with what was known at the first."""
        between = self._readings[bisect_left(self._times, start) : bisect_right(self._times, end)]
        return {self.state(start), *(state for _, state in between)}

    def outage(self, time):
        """The latest outage that had begun."""
        return next((outage for outage in reversed(self.outages) if outage.start <= time), None)

    def incident(self, time, *, surely=False):
        """The outages of the latest incident that had begun."""
        return next((each for each in reversed(self._incidents[surely]) if each[0].start <= time), [])

    def clock_start(self, time):
        """The latest time at which the incident's clock can have started: a mute puts that off."""
        for outage in self.incident(time, surely=True):
            start = outage.start
            for mute in self.mutes:
                if mute.start - MARGIN <= start < mute.end:
                    start = mute.end
            if start < outage.end and self.state(start) == "wrong":
                return start
        return math.inf

    def was_resolved(self, time):
        """Whether a person has resolved the latest outage."""
        outage = self.outage(time)
        return outage is not None and self._resolved_in(outage.start, time)

    def acknowledgements(self, time, *, surely=False):
        """The acknowledgements that were given to the latest incident, or surely to its latest outage."""
        if not (incident := self.incident(time)):
            return []
        if not surely:
            return [ack for ack in self._acks[False] if incident[0].start - MARGIN <= ack.start <= time]
        outage = self.outage(time)
        if self.was_resolved(time) or not self.sensor.has_state:
            return []
        return [ack for ack in self._acks[True] if outage.start + MARGIN < ack.start < min(time, outage.end)]

    def is_acknowledged(self, time, *, surely=False):
        return within(self.acknowledgements(time, surely=surely), time)
