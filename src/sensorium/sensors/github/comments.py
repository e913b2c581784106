"""Reports other people's reviews and comments on a pull request, and substantial edits of them."""

from collections.abc import Collection
from typing import Any

from sensorium.model.digests import digest
from sensorium.model.signals import Signal
from sensorium.model.text import cut
from sensorium.sensors.github.api import Forbidden
from sensorium.sensors.github.repository import Repository, timestamp

EDIT_SETTLE_SECONDS = 90.0
"""Bots edit a comment repeatedly while they work, so an edit must be unchanged for this long."""

_VERDICTS = {"APPROVED": "approved", "CHANGES_REQUESTED": "requested changes"}


class Comments:
    """Finds the new reviews and comments of those who are not ignored."""

    def __init__(self, ignore: Collection[str]) -> None:
        self._ignore = {login.lower().removeprefix("@").removesuffix("[bot]") for login in ignore}
        self._user: str | None = None

    async def news(self, repository: Repository, pull: Any) -> list[Signal]:
        if self._user is None:
            self._user = await _own_login(repository, pull)
        comments = await _read(repository)
        state = repository.state
        seen = set(state.get("heard", ()))
        new = {key for key in comments if key not in seen}
        if "heard" not in state:
            # The first good poll may come long after the watch began, and comments since then are new.
            new = {key for key in new if _time(comments[key]) > state["began"]}
        state["heard"] = sorted({*seen, *comments})

        others = {key: comment for key, comment in comments.items() if not self._is_ignored(comment)}
        edited = _settled_edits(repository, others, at_once=pull["state"] == "closed")
        return [
            _fact(repository, key, comment, edited=key in edited)
            for key, comment in sorted(others.items(), key=lambda pair: _time(pair[1]))
            # A review with no text and no verdict only holds line comments, which are reported anyway.
            if (key in new or key in edited) and (_body(comment) or comment.get("state") in _VERDICTS)
        ]

    def _is_ignored(self, comment: Any) -> bool:
        author = _author(comment)
        return author == self._user or author.lower().removesuffix("[bot]") in self._ignore


async def _read(repository: Repository) -> dict[str, Any]:
    number = repository.target.number
    paths = {
        "review": f"/pulls/{number}/reviews",
        "line": f"/pulls/{number}/comments",
        "comment": f"/issues/{number}/comments",
    }
    return {
        f"{kind}/{comment['id']}": comment
        for kind, path in paths.items()
        for comment in await repository.items(path)
        if comment.get("state") != "PENDING"  # A draft keeps its id when it is submitted.
    }


async def _own_login(repository: Repository, pull: Any) -> str:
    try:
        return str((await repository.api.get("/user"))["login"])
    except Forbidden:
        return str(pull["user"]["login"])  # An app's token has no user, and acts for the author.


def _settled_edits(repository: Repository, comments: dict[str, Any], at_once: bool) -> set[str]:
    """The comments with an edit to report: any edit by a bot, and a person's if it doubles the text.

    The state keeps the digest and length of each text as last reported, and the time of a pending edit.
    """
    texts = repository.state.get("texts", {})
    edits = repository.state.get("edits", {})
    repository.state |= {"texts": {}, "edits": {}}
    settled = set()
    for key, comment in comments.items():
        body = _body(comment)
        text = [digest(body)[:12], len(body)]
        reported = texts.get(key, text)
        if text != reported and (_author(comment).endswith("[bot]") or len(body) > 2 * reported[1] + 40):
            edit, since = edits.get(key, (None, 0.0))
            since = since if edit == text[0] else repository.now
            if at_once or repository.now - since >= EDIT_SETTLE_SECONDS:
                settled.add(key)
                reported = text
            else:
                repository.state["edits"][key] = [text[0], since]
        repository.state["texts"][key] = reported
    return settled


def _fact(repository: Repository, key: str, comment: Any, edited: bool) -> Signal:
    body = _body(comment)
    data: dict[str, Any] = {"author": _author(comment), "text": cut(body, 10_000)}
    kind = "review" if key.startswith("review") else "comment"
    if kind == "review":
        action = _VERDICTS.get(comment["state"], "reviewed")
        data["verdict"] = comment["state"].lower()
    else:
        action = "commented"
    if edited:
        action = f"edited a {kind}"
        data["edited"] = True
        key += f"/{digest([body, comment.get('updated_at')])}"
    if path := comment.get("path"):
        data |= {"path": path, "line": comment.get("line")}
        action += f" on {path}"
    text = f"{data['author']} {action}" + (f": {body}" if body else "")
    return repository.fact(kind, key, text, comment.get("html_url"), **data)


def _author(comment: Any) -> str:
    return str((comment.get("user") or {}).get("login", "ghost"))


def _body(comment: Any) -> str:
    return str(comment.get("body") or "")


def _time(comment: Any) -> float:
    return timestamp(comment.get("submitted_at") or comment.get("created_at"))
