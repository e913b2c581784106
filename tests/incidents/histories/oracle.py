"""Judges the record of a history by the six rules of docs/incidents.md.

It is written from the manual and imports nothing of Sensorium. It knows the true state of the world, and of
the runtime only what the deliveries received and what is listed as unresolved in the end.
"""

import math
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate, pairwise

from tests.incidents.histories.history import MINUTE, POLL
from tests.incidents.histories.truth import MARGIN, Key, Span, command_spans, within

GRACE = 3 * MINUTE
"""How long something may be due: a dependant gets a minute to recover and a poll, and a wake gathers."""
FREE_RUNS = 3
FIRST_WAIT = 20 * MINUTE
MOST_TRIES = 10
"""A failing batch of up to 100 is halved seven times, and the signal at fault is tried three times."""
_TICK = 30
_ENDED = "incident.ended"
_FINISHED = ("answers", "mends")
"""The outcomes of a run that did its work."""


@dataclass(frozen=True, order=True)
class Violation:
    time: float
    rule: int
    subject: str
    what: str

    def __str__(self):
        return f"rule {self.rule} at {self.time:.0f}: {self.subject} {self.what}"


def violations(history, record):
    """All that the runtime did against the rules, earliest first."""
    return sorted(_Oracle(history, record).violations())


def _takes(delivery, name):
    return delivery is not None and (not delivery.sensors or name in delivery.sensors)


def _is_about(line, key):
    """Whether a line says that this key is wrong."""
    return line.key == key and line.wakes and line.type != _ENDED


def _also_affected(line):
    """The sensors that a person reads as the dependants of a line."""
    return line.text.partition("(also affected: ")[2].partition(")")[0].replace(",", "").split()


def _after_hearing(pages, heard):
    """The pages that still stand once the person has read one more line."""
    _, line = heard
    if line.type != _ENDED:
        return [*pages, heard]
    return [(time, page) for time, page in pages if page.data["incident"] != line.data["incident"]]


class _Oracle:
    """Each check yields the violations of one promise."""

    def __init__(self, history, record):
        self.phone, self.agent, self.record = history.phone, history.agent, record
        self.sensors = {sensor.name: sensor for sensor in history.sensors}
        self.keys = [
            Key(name, sensor, record, self.phone.after if _takes(self.phone, sensor.name) else 0)
            for sensor in history.sensors
            if sensor.kind != "fact"
            for name in sensor.key_names
        ]
        restarts = [step for step in record.steps if step.action == "restart"]
        self.downtime = [Span(step.time, step.time + step.value + MARGIN) for step in restarts]
        self.unreachable = [*self.downtime, *([Span(*self.phone.quiet)] if self.phone.quiet else [])]
        self.heard = [(message.time, line) for message in record.messages for line in message.lines]
        self._standing = list(accumulate(self.heard, _after_hearing, initial=[]))

    def violations(self):
        for key in self.keys:
            if key.sensor.attention == "wake":
                yield from self.what_lasts_is_named(key)
                yield from self.causes_hide_only_what_they_may(key)
                yield from self.runs_are_bounded(key)
                yield from self.ends_are_true(key)
                yield from self.ends_are_told(key)
                yield from self.failures_escalate(key)
                yield from self.nobody_is_disturbed_without_reason(key)
        for fact in self.record.facts:
            yield from self.unhandled_fact_is_named(*fact)
        yield from self.quiet_hours_hold()
        yield from self.nothing_is_left_open()

    # Rule 1

    def what_lasts_is_named(self, key):
        def is_due(time):
            return self.is_untold(key, time) and time >= key.clock_start(time) + self.phone.after

        for time in self.overdue(is_due):
            has_returned = key.outage(time).start + self.phone.after > time - GRACE
            yield Violation(
                time, 3 if has_returned else 1, key.name, "has lasted, and the person is not told"
            )

    def unhandled_fact_is_named(self, read, name, fact):
        mutes = command_spans(self.record.steps, "mute", name)
        if not _takes(self.phone, name) or within(mutes, read) or within(mutes, read + MARGIN):
            return
        handled = [run.ended for run in self.runs_on(fact) if run.outcome in _FINISHED]
        resolved = [step.time for step in self.commands(name, "resolve") if step.time >= read]
        due = Span(read + self.phone.after, min([*handled, *resolved], default=math.inf))
        excused = [*mutes, *self.unreachable]
        for each in (name, *self.causes(name)):
            excused += command_spans(self.record.steps, "ack", each)

        def is_due(time):
            return time in due and not within(excused, time) and not self.is_named(name, fact, read, time)

        for time in self.overdue(is_due):
            yield Violation(time, 1, fact, "was handled by nobody, and the person is not told")

    def nobody_is_disturbed_without_reason(self, key):
        pages = [(time, line) for time, line in self.heard if _is_about(line, key.name)]
        for time in [*(time for time, _ in pages), *(run.time for run in self.runs_on(key.name))]:
            if key.is_acknowledged(time, surely=True) and time in key.outage(time):
                yield Violation(time, 1, key.name, "is acknowledged, and yet was sent")
        for time, line in pages:
            incident = key.incident(time)
            if not incident or not _takes(self.phone, key.sensor.name):
                yield Violation(time, 1, key.name, "was paged, and is nothing that the phone takes")
                continue
            is_early = time < incident[0].start + self.phone.after - MARGIN
            # A cause's line may be sent early, to speak for a dependant that is due.
            if is_early and not (_also_affected(line) or self.may_hurry(key, time)):
                yield Violation(time, 1, key.name, "was paged before `after` was up")

    # Rule 2

    def causes_hide_only_what_they_may(self, key):
        if not (_takes(self.agent, key.sensor.name) and key.sensor.has_state):
            return
        runs = self.runs_on(key.name)

        def is_due(time):
            return self.awaits_agent(key, runs, time) and self.agent_is_free(time)

        for time in self.overdue(is_due):
            yield Violation(time, 2, key.name, "has no cause that hides it, and the agent is not told")
        causes = [each for each in self.keys if each.sensor.name in key.sensor.depends_on]
        causes = [each for each in causes if _takes(self.agent, each.sensor.name)]
        for run in runs:
            since = key.incident(run.time)[0].start - MARGIN
            for cause in causes:
                if cause.states(since, run.time) == {"wrong"} and not cause.was_resolved(run.time):
                    yield Violation(run.time, 2, key.name, f"ran the agent, though {cause.name} hides it")

    # Rule 3

    def runs_are_bounded(self, key):
        runs = [run for run in self.runs_on(key.name) if run.outcome not in ("interrupted", "unreachable")]
        tries, timed_out, by_incident = Counter(), set(), {}
        for run in runs:
            signals = {line.sequence for line in run.lines if _is_about(line, key.name)}
            if signals & timed_out:
                yield Violation(run.time, 3, key.name, "ran the agent again on what timed out")
            if run.outcome == "hangs":
                timed_out |= signals
            if signals - tries.keys():
                by_incident.setdefault(key.incident(run.time, surely=True)[0], []).append(run)
            tries.update(signals)
            if any(tries[signal] == MOST_TRIES + 1 for signal in signals):
                yield Violation(run.time, 3, key.name, f"was tried more than {MOST_TRIES} times")
        is_in_a_chain = self.is_on_call_for(key.sensor.name)
        for first_tries in by_incident.values() if is_in_a_chain else ():
            for further, (earlier, run) in enumerate(pairwise(first_tries[FREE_RUNS - 1 :])):
                if run.time < earlier.time + FIRST_WAIT * 2**further - MARGIN:
                    yield Violation(run.time, 3, key.name, f"got run {FREE_RUNS + further + 1} too soon")

        def is_due(time):
            if not self.is_untold(key, time):
                return False
            own = by_incident.get(key.incident(time, surely=True)[0], [])
            return len(own) >= FREE_RUNS and own[FREE_RUNS - 1].ended <= time

        for time in self.overdue(is_due):
            yield Violation(time, 3, key.name, "has had three runs, and the person is not told")

    # Rule 4

    def ends_are_true(self, key):
        for time, line in self.heard:
            if (line.key, line.type) == (key.name, _ENDED) and not self.is_true_end(key, line, time):
                yield Violation(time, 4, key.name, f"is {key.state(time)}, and the person reads: {line.text}")
        for run in self.record.runs:
            for line in run.lines:
                if (line.key, line.type) == (key.name, "condition.cleared"):
                    needed = "vanish" if line.data.get("end_reason") else "normal"
                    if needed not in key.states(line.time - MARGIN, line.time + MARGIN):
                        yield Violation(
                            run.time, 4, key.name, f"is not {needed}; the agent reads: {line.text}"
                        )

    def is_true_end(self, key, line, told):
        """Whether an end was true when it was raised, and its incident had not returned when it was told."""
        time = line.time
        if line.data["resolution"] == "person":
            return any(step.time <= time for step in self.commands(key.sensor.name, "resolve"))
        if any(time < outage.start < told - MARGIN for outage in key.incident(time, surely=True)):
            return False
        if not key.sensor.has_state:
            return "wrong" not in key.states(time - key.return_seconds + 2 * POLL, time - POLL)
        outage = key.outage(time - MARGIN)
        if outage is None or outage.end > time + MARGIN:
            return False
        if line.data["resolution"] == "recovered" or "ended after" in line.text:
            return "normal" in key.states(outage.end, time + MARGIN)
        return key.state(outage.end) == "vanish"

    def ends_are_told(self, key):
        """Whoever was paged hears the end. A change has one only once it is handled or resolved."""
        own = [(time, line) for time, line in self.heard if line.key == key.name]
        paged = set()
        for time, line in own:
            if line.type != _ENDED:
                paged.add(line.data["incident"])
            elif line.data["incident"] in paged:
                paged.remove(line.data["incident"])
            else:
                yield Violation(time, 4, key.name, "has an end told that follows no page")

        def is_due(time):
            if within(self.unreachable, time) or within(key.mutes, time):
                return False
            if not any(line.key == key.name for _, line in self.standing_pages(time)):
                return False
            outage = key.outage(time)
            is_handled = self.was_handled(key, time - key.return_seconds)
            is_over = key.sensor.has_state or key.was_resolved(time) or is_handled
            return is_over and time >= key.latest_end(outage) + key.return_seconds

        for time in self.overdue(is_due):
            yield Violation(time, 4, key.name, "is over, and the person who was paged is not told")

    # Rule 5

    def failures_escalate(self, key):
        runs = self.runs_on(key.name)
        failures = list(self.failures(key, runs))

        def has_failed(time):
            if not self.is_untold(key, time):
                return False
            since = key.incident(time, surely=True)[0].start
            return any(since <= raised and failed <= time for raised, failed in failures)

        def has_no_budget(time):
            spent = [run for run in self.record.runs if run.outcome in _FINISHED and run.ended < time]
            if len(spent) < self.agent.runs_per_day:
                return False
            return self.is_untold(key, time) and self.awaits_agent(key, runs, time)

        for time in self.overdue(has_failed):
            yield Violation(time, 5, key.name, "has defeated the agent, and the person is not told")
        if _takes(self.agent, key.sensor.name) and self.agent.runs_per_day:
            for time in self.overdue(has_no_budget):
                yield Violation(time, 5, key.name, "finds the budget spent, and the person is not told")

    def failures(self, key, runs):
        """For each signal on which the agent timed out or kept failing: its time, and that of the failure."""
        counts = Counter()
        for run in runs:
            for line in run.lines:
                if _is_about(line, key.name):
                    # Three runs in a row count as failing, or seven tries that reach nobody.
                    counts[line.sequence, run.outcome] += 1
                    enough = {"hangs": 1, "fails": 3, "unreachable": 7}.get(run.outcome)
                    if counts[line.sequence, run.outcome] == enough:
                        yield line.time + MARGIN, run.ended

    def quiet_hours_hold(self):
        for message in self.record.messages:
            if self.phone.quiet and message.time in Span(*self.phone.quiet):
                yield Violation(message.time, 5, "the phone", "rang in its quiet hours")

    # Rule 6

    def nothing_is_left_open(self):
        """In the end every condition is over. News may be open only if it waits for someone on call."""
        for name, summary in self.record.unresolved:
            if name in self.sensors and not self.may_be_open(self.sensors[name], summary):
                yield Violation(self.record.end, 6, name, f"has left an incident open: {summary}")

    def may_be_open(self, sensor, summary):
        if sensor.has_state or not self.is_on_call_for(sensor.name):
            return False
        if sensor.kind == "fact":
            return not any(run.outcome in _FINISHED for run in self.runs_on(summary))
        return not all(self.was_handled(key, self.record.end) for key in self.keys if key.sensor is sensor)

    # What the rules share

    def overdue(self, is_due):
        """The first moment, if any, at which something has been due for all of the grace."""
        since = None
        for time in range(0, int(self.record.end), _TICK):
            if not is_due(time):
                since = None
            elif since is None:
                since = time
            elif time - since >= GRACE:
                return [time]
        return []

    def is_wrong_and_unclaimed(self, key, time):
        """Whether a key is seen to be wrong, and no person has muted, acknowledged or resolved it."""
        if key.state(time) != "wrong" or within(self.downtime, time):
            return False
        return not (within(key.mutes, time) or key.is_acknowledged(time) or key.was_resolved(time))

    def is_untold(self, key, time):
        """Whether a key is wrong, and the person could be told and does not know."""
        if not (_takes(self.phone, key.sensor.name) and self.is_wrong_and_unclaimed(key, time)):
            return False
        # A page from before an acknowledgement no longer counts.
        acks = [ack.start for ack in key.acknowledgements(time, surely=True)]
        since = max([key.incident(time)[0].start, *acks])
        if within(self.unreachable, time) or self.is_named(key.sensor.name, key.name, since, time):
            return False
        return not any(cause.is_acknowledged(time) for cause in self.firing_causes(key, time))

    def is_named(self, sensor, key_name, since, time):
        """Whether a page since then, and not called off, names a key, or its sensor in a cause's line."""
        causes = self.causes(sensor)
        return any(
            line.key == key_name or (line.sensor in causes and sensor in _also_affected(line))
            for told, line in self.standing_pages(time)
            if told >= since
        )

    def standing_pages(self, time):
        """The pages whose end the person has not been told."""
        return self._standing[bisect_right(self.heard, time, key=lambda each: each[0])]

    def awaits_agent(self, key, runs, time):
        """Whether the agent has had no run on an incident that nothing keeps from it."""
        if not self.is_wrong_and_unclaimed(key, time):
            return False
        if any(key.incident(time)[0].start <= run.time <= time for run in runs):
            return False
        return not any(_takes(self.agent, cause.sensor.name) for cause in self.firing_causes(key, time))

    def agent_is_free(self, time):
        """Whether the agent has a budget without limit, is in no run, and is not waiting to try one again."""
        runs = [run for run in self.record.runs if run.time <= time]
        if self.agent.runs_per_day or any(run.outcome in ("fails", "unreachable") for run in runs):
            return False
        return not runs or (runs[-1].ended is not None and runs[-1].ended <= time)

    def may_hurry(self, key, time):
        """Whether the agent may have given a reason to page before `after` is up."""
        runs = [run for run in self.record.runs if run.time <= time]
        if any(run.outcome in ("hangs", "fails", "unreachable") for run in runs):
            return True
        if runs and self.agent.runs_per_day:
            return True
        return sum(run.time <= time for run in self.runs_on(key.name)) >= FREE_RUNS

    def was_handled(self, key, time):
        """Whether the agent has finished a run on a change that it began after the change last came."""
        outage = key.outage(time)
        return outage is None or any(
            run.outcome in _FINISHED and outage.end <= run.time and run.ended <= time
            for run in self.runs_on(key.name)
        )

    def is_on_call_for(self, name):
        """Whether a `fallback` or `after` delivery takes a sensor."""
        return _takes(self.phone, name) or (_takes(self.agent, name) and self.agent.fallback)

    def causes(self, name):
        """The sensors on which one depends, directly or not."""
        direct = self.sensors[name].depends_on
        return {*direct, *(cause for each in direct for cause in self.causes(each))}

    def firing_causes(self, key, time):
        """The keys of its causes that the runtime may still take for wrong."""
        names = self.causes(key.sensor.name)
        return [
            cause
            for cause in self.keys
            if cause.sensor.name in names
            and (outage := cause.outage(time))
            and time < cause.latest_end(outage)
            and cause.states(time - 3 * POLL, time) != {"blind"}
        ]

    def runs_on(self, key_name):
        return [run for run in self.record.runs if any(_is_about(line, key_name) for line in run.lines)]

    def commands(self, name, action):
        return [step for step in self.record.steps if (step.action, step.target) == (action, name)]
