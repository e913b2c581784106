"""The config file of one scope, as Sensorium's own edits read and write it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sensorium.api.context import AppContext
from sensorium.config.document import Document, parse
from sensorium.config.text import read_text
from sensorium.config.trust import Trust
from sensorium.model.errors import SensoriumError
from sensorium.system.files import write_whole
from sensorium.system.paths import USER_SCOPE, Project


@dataclass(frozen=True)
class ScopeFile:
    """The user's config or a project's."""

    scope: str
    path: Path
    is_explicit: bool = False
    """It was given with `--config`, so it is trusted for this call."""

    @classmethod
    def of(cls, app: AppContext, scope: str) -> Self:
        if scope == USER_SCOPE:
            return cls(scope, app.home.config_file)
        project = app.project if app.project and scope == app.scope else Project(Path(scope))
        return cls(scope, project.file, bool(project.explicit_config))

    @property
    def is_pinned(self) -> bool:
        """Whether this is the project's own config file, the one that its trust record covers."""
        return bool(self.scope) and self.path == Project(Path(self.scope)).file

    def read(self) -> Document:
        """Read the file, or raise `Unreadable`."""
        document = parse(self.path, read_text(self.path)[0] or "")
        document.top()
        return document

    def matches(self, record: Trust, document: Document) -> bool:
        """Whether the trust record covers this text. A missing file needs no trust."""
        return not self.scope or (self.is_pinned and document.text == (record.text or ""))

    def read_trusted(self, record: Trust) -> Document:
        """Like `read`, but refuses an untrusted file, since saving an edit would make all of it trusted."""
        document = self.read()
        if not (self.is_explicit or self.matches(record, document)):
            state = "has changed since it was trusted" if record.text else "is not trusted"
            raise SensoriumError(f"{self.path} {state}", fix="look it over and run `sensorium trust`")
        return document

    def write(self, text: str) -> None:
        """Replace the file's text, keeping its encoding."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(self.path, text.encode(read_text(self.path)[1]), mode=0o666 if self.scope else 0o600)
