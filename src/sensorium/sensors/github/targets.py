"""Parsing the `github` setting: a pull request, a branch or commit, or the user's notifications."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from sensorium.model.errors import BadInput

NOTIFICATIONS = "notifications"

_TARGET = re.compile(
    r"(?:(?:(?P<scheme>https?)://)?(?P<host>[\w.-]+(?::[0-9]{1,5})?)/)??"
    r"(?P<repository>[\w-]{1,100}/(?!\.\.?[/#@])[\w.-]{1,100})"
    r"(?:(?:#|/pull/)(?P<number>[0-9]{1,10})(?:[/?#]\S*)?"
    r"|@(?P<ref>\S{1,250})"
    r"|/(?:tree|commits?)/(?P<linked>[^\s?#]{1,250}?)/?(?:[?#]\S*)?)",
    re.ASCII,
)
_NOT_IN_A_REF = re.compile(r"[~^:?*\[\\]|\.\.|//|(?:^|/)\.|^/|/$")


@dataclass(frozen=True)
class Target:
    """What one `github` source names. With no repository, it is the notifications."""

    api: str = "https://api.github.com"
    repository: str = ""
    number: int = 0
    """The number of a pull request."""
    ref: str = ""
    """A branch, a tag or a commit."""

    @property
    def label(self) -> str:
        if not self.repository:
            return NOTIFICATIONS
        return f"{self.repository}@{self.ref}" if self.ref else f"{self.repository}#{self.number}"


def parse_target(text: str) -> Target:
    if text == NOTIFICATIONS:
        return Target()
    found = _TARGET.fullmatch(text)
    ref = found["ref"] or unquote(found["linked"] or "") if found else ""
    if not found or _NOT_IN_A_REF.search(ref):
        raise BadInput(
            "must be owner/repo#123, owner/repo@BRANCH, owner/repo@COMMIT, the URL of one of these, "
            "or the word notifications"
        )
    host = (found["host"] or "github.com").lower()
    if host in ("github.com", "www.github.com") or host.endswith(".ghe.com"):
        api = f"https://api.{host.removeprefix('www.')}"
    else:
        api = f"{found['scheme'] or 'https'}://{host}/api/v3"
    return Target(api, found["repository"], int(found["number"] or 0), ref)
