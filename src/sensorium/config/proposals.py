"""What agents have asked for, as the state folder keeps it: one file of proposals for each project.

A script is kept under the digest of its text and never rewritten, so a run that was allowed for one text
cannot end up with another.
"""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any

from sensorium.config.text import Unreadable
from sensorium.model.records import load_record
from sensorium.system.files import Watched, write_whole
from sensorium.system.locks import FileLock
from sensorium.system.paths import Home, file_name

DIGEST_FORMAT = 3
"""The stored format in which approval digests last changed."""

_UNUSED_SCRIPT_SECONDS = 3600.0


@dataclass(frozen=True, kw_only=True)
class Proposal:
    """An agent's sensor or delivery, and a person's answer to it."""

    section: str
    name: str
    settings: dict[str, Any]
    network: bool = False
    paths: list[str] = field(default_factory=list)
    """With `network`, what its sandbox is to let through."""
    worktree: str = ""
    """The project's folder in another checkout, if the conversation was working there."""
    expires: float | None = None
    maker: str = ""
    path: str | None = None
    """The `PATH` of its scripts and commands."""
    confined: bool = True
    """False if there was no sandbox when it was made."""
    feeds: list[str] = field(default_factory=list)
    """The person's deliveries that named it when it was made."""
    asked: str = ""
    """Its approval digest when it was made."""
    approved: str = ""
    """The approval digest that a person approved."""
    refused: bool = False
    digest_format: int = DIGEST_FORMAT
    """The format of `asked` and `approved`. `approval_migration` converts those of format 2."""

    def folder(self, scope: str) -> Path:
        """Where its relative paths start, and what it may read without approval."""
        return Path(self.worktree or scope)


ProposalsByName = dict[tuple[str, str], Proposal]
"""One project's proposals, by section and name."""


class Proposals:
    """The stored proposals of every project, and the copies of their scripts."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._folder = home.state / "agents"

    def file(self, scope: str) -> Path:
        return self._folder / f"{file_name(scope)}.json"

    def get(self, scope: str) -> ProposalsByName:
        """Load one project's proposals, or raise `Unreadable`."""
        return _read(self.file(scope))[1]

    def scopes(self, watched: Watched) -> Iterator[str]:
        watched.add(self._folder)
        for file in sorted(self._folder.glob("*.json")):
            watched.add(file)
            try:
                scope, proposals = _read(file)
            except Unreadable:
                continue  # It is reported when someone works in its project.
            if proposals:
                yield scope

    @contextmanager
    def editing(self, scope: str) -> Iterator[ProposalsByName]:
        """Keep out other edits, and store the proposals if the block ends well."""
        with FileLock(self._home.private("agents") / "edit.lock"):
            proposals = self.get(scope)
            yield proposals
            content = {"scope": scope, "proposals": [asdict(each) for each in proposals.values()]}
            write_whole(self.file(scope), json.dumps(content, indent=1).encode())

    def keep_script(self, scope: str, text: str, suffix: str) -> Path:
        """Store a script, and drop old ones that no proposal names."""
        folder = self._home.private("agents", file_name(scope))
        file = folder / f"{sha256(text.encode()).hexdigest()[:32]}{suffix}"
        with self.editing(scope) as proposals:
            used = {str(value) for each in proposals.values() for value in each.settings.values()}
            for old in folder.iterdir():
                if str(old) not in used and time.time() - old.stat().st_mtime > _UNUSED_SCRIPT_SECONDS:
                    old.unlink()
            write_whole(file, text.encode())
        return file


def _read(file: Path) -> tuple[str, ProposalsByName]:
    try:
        content = json.loads(file.read_bytes())
        loaded = [load_record(Proposal, fields, digest_format=2) for fields in content["proposals"]]
        return content["scope"], {(each.section, each.name): each for each in loaded}
    except FileNotFoundError:
        return "", {}
    except (OSError, ValueError, TypeError, KeyError, AttributeError):
        raise Unreadable(file, 1, "is damaged; fix it, or delete it to drop the agents' sensors") from None
