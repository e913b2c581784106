"""The lines that tell of an incident's escalation and end, and of what a delivery answered."""

from collections.abc import Sequence
from typing import Any

from sensorium.incidents.rules.incident import Attempt, Incident, Progress
from sensorium.model.durations import show_duration
from sensorium.model.signals import MAX_SUMMARY_CHARS
from sensorium.model.text import cut

_MIN_OUTCOME_CHARS = 240
"""In a line that is too short for both, the problem's own text gives way to this much of the answer."""


def tail(text: str, limit: int) -> str:
    """The end of a text as one line, since an agent states its conclusion last."""
    line = " ".join(text.split())
    return line if len(line) <= limit else "…" + line[1 - limit :]


def escalation_line(incident: Incident, attempts: Sequence[Attempt], now: float) -> str:
    """What is unresolved, for how long, and how the most telling attempt went."""
    problem = f"unresolved for {_age(incident, now)}: {incident.summary}"
    room = MAX_SUMMARY_CHARS - len(" | ")
    outcome = "nobody has taken it"
    if attempts:
        last = max(_latest(attempts), key=_telling)
        outcome = attempt_line(last, max(room - len(problem), _MIN_OUTCOME_CHARS))
    return f"{cut(problem, room - len(outcome))} | {outcome}"


def escalation_data(incident: Incident, attempts: Sequence[Attempt], data: Any) -> dict[str, Any]:
    """For a program: a signal's own `data`, with the incident's id and each consumer's latest attempt."""
    latest = [
        {"consumer": each.consumer, "progress": each.progress.value, "answer": each.answer}
        for each in _latest(attempts)
    ]
    own = data if isinstance(data, dict) else {} if data is None else {"data": data}
    return own | {"incident": incident.id, "attempts": latest}


def attempt_line(attempt: Attempt, limit: int = 500) -> str:
    """Who had an incident and what came of it, in at most `limit` characters."""
    if not attempt.answer:
        return f"{attempt.consumer} {_WITHOUT_ANSWER[attempt.progress]}"
    head = f"{attempt.consumer} {'failed' if attempt.progress is Progress.FAILED else 'answered'}: "
    return head + tail(attempt.answer, limit - len(head))


def ending_line(incident: Incident, ended: float) -> str:
    return f"ended after {_age(incident, ended)}: {incident.summary}"


_WITHOUT_ANSWER = {
    Progress.WORKING: "is still working on it",
    Progress.DONE: "was told",
    Progress.FAILED: "failed on it",
}


def _latest(attempts: Sequence[Attempt]) -> list[Attempt]:
    """Of each consumer, its last attempt that gave an answer, or else its last."""
    ordered = sorted(attempts, key=lambda each: (bool(each.answer), each.time))
    return list({each.consumer: each for each in ordered}.values())


def _telling(attempt: Attempt) -> tuple[bool, bool, bool, float]:
    """An agent's words come before a program's, and an answer before the error of another delivery."""
    return bool(attempt.answer), attempt.is_agent, attempt.progress is Progress.DONE, attempt.time


def _age(incident: Incident, now: float) -> str:
    age = max(now - incident.opened, 0.0)
    return show_duration(round(age / 60) * 60 if age >= 120 else round(age))
