"""One poll of the user's unread notifications, which GitHub lists as threads, the last updated first."""

import re
from typing import Any

from sensorium.model.directives import Directive, Emit, Record
from sensorium.model.signals import Signal
from sensorium.model.text import one_line
from sensorium.sensors.github.api import GitHubApi
from sensorium.sensors.github.repository import timestamp

LOOKBACK_SECONDS = 3600.0
"""A thread can reach the list after one that was updated later, so each poll looks back this far."""


async def poll_notifications(api: GitHubApi, state: dict[str, Any]) -> tuple[dict[str, Any], list[Directive]]:
    since = state.get("since", state["began"])
    seen = state.get("seen", {})
    threads = await api.items("/notifications", size=50, enough=lambda last: _time(last) < since)
    listed = {f"{thread['id']}/{thread['updated_at']}": thread for thread in reversed(threads)}
    times = {key: _time(thread) for key, thread in listed.items()}
    facts = [_fact(key, listed[key]) for key in listed if times[key] >= since and key not in seen]
    if "since" not in state:  # From here on only GitHub's clock counts, since ours may be ahead of it.
        since = min(since, max(times.values(), default=0.0))
    since = max(since, max(times.values(), default=0.0) - LOOKBACK_SECONDS)
    seen = {key: time for key, time in (seen | times).items() if time >= since}
    state = {**state, "since": since, "seen": seen}
    output = f"the latest unread: {_fact('', threads[0]).summary}" if threads else "nothing is unread"
    return state, [*map(Emit, facts), Record(output)]


def _time(thread: Any) -> float:
    return timestamp(thread["updated_at"])


def _fact(key: str, thread: Any) -> Signal:
    subject = thread["subject"]
    repository = thread["repository"]["full_name"]
    number = re.search(r"/(?:issues|pulls|discussions)/([0-9]+)$", subject.get("url") or "")
    where = f"{repository}#{number[1]}" if number else repository
    data = {
        "repository": repository,
        "reason": thread["reason"],
        "kind": subject.get("type"),
        "title": subject["title"],
        "api_url": subject.get("url"),
        "thread": thread["id"],
    }
    summary = f"{where}: {subject['title']} ({thread['reason'].replace('_', ' ')})"
    return Signal("github.notification", data, one_line(summary, 400), id=f"notification/{key}")
