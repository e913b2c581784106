"""One poll of a pull request: its checks, conflicts, reviews and comments, and how it ended."""

from dataclasses import replace
from typing import Any

from sensorium.model.directives import Directive, Emit, Record, Retire
from sensorium.model.signals import Attention, Signal
from sensorium.sensors.github.check_news import check_news
from sensorium.sensors.github.comments import Comments
from sensorium.sensors.github.repository import Repository

_MERGING = {True: "no conflict", False: "a conflict", None: "conflicts not known yet"}


async def poll_pull_request(repository: Repository, comments: Comments) -> list[Directive]:
    state = repository.state
    pull = await repository.get(f"/pulls/{repository.target.number}")
    facts: list[Signal] = []
    if pull["state"] == "open":
        commit = pull["head"]["sha"]
        upgraded = _upgrade(state, commit)
        news = await check_news(
            repository, commit, state.get("checks", {}), url=pull["html_url"], base=pull["base"]["ref"]
        )
        state["checks"] = news.state
        facts += map(_quiet_if_unknown_to_0_1_0, news.facts) if upgraded else news.facts
        facts += _conflict(repository, pull)
    with repository.unless_forbidden("the reviews and comments"):
        facts[:0] = await comments.news(repository, pull)
    if pull["state"] != "open":
        ending = _ending(repository, pull)
        return [*map(Emit, facts), Emit(ending), Record(ending.summary), Retire()]
    parts = [news.output, _MERGING[pull["mergeable"]], f"{len(state.get('heard', ()))} reviews and comments"]
    return repository.outcome(facts, f"{repository.target.label} is open at {commit[:7]}: {', '.join(parts)}")


def _conflict(repository: Repository, pull: Any) -> list[Signal]:
    state = repository.state
    commit = pull["head"]["sha"]
    # `mergeable` is null while GitHub works it out, as after each push to the base branch.
    if pull["mergeable"]:
        state["conflict"] = None
    if pull["mergeable"] is not False or state.get("conflict") == commit:
        return []
    state["conflict"] = commit
    state["conflicts"] = state.get("conflicts", 0) + 1
    text = f"commit {commit[:7]} conflicts with {pull['base']['ref']}"
    key = f"{commit}/{state['conflicts']}"
    return [repository.fact("conflict", key, text, pull["html_url"], commit=commit)]


def _ending(repository: Repository, pull: Any) -> Signal:
    kind, text = ("merged", "merged") if pull["merged"] else ("closed", "closed without a merge")
    return repository.fact(kind, str(pull.get("closed_at")), f"{text}: {pull['title']}", pull["html_url"])


def _upgrade(state: dict[str, Any], commit: str) -> bool:
    """Migrate state from 0.1.0, which kept the keys of failed checks and conflicts in one list."""
    if (troubles := state.pop("troubles", None)) is None:
        return False
    state["checks"] = {"commit": commit, "since": state["began"], "failed": troubles, "passed": False}
    state["conflict"] = commit if f"conflict/{commit}" in troubles else None
    return True


def _quiet_if_unknown_to_0_1_0(fact: Signal) -> Signal:
    """Only inform of what 0.1.0 did not track. It may be old, and an upgrade must wake nobody."""
    unknown = fact.type == "github.checks.passed" or fact.id.endswith("/approval")
    return replace(fact, attention=Attention.INFORM) if unknown else fact
