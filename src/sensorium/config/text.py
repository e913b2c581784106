"""A config file as text, before any YAML is read."""

import json
from pathlib import Path

from sensorium.model.errors import SensoriumError
from sensorium.system.files import read_regular
from sensorium.system.privacy import with_privacy_hint

MAX_FILE_BYTES = 4 * 2**20


class Unreadable(SensoriumError):
    """A file of which nothing can be used."""

    def __init__(self, file: Path, line: int, text: str, key: str = "file") -> None:
        super().__init__(f"{file}:{line}: {key}: {text}")
        self.file = file
        self.line = line
        self.key = key
        self.text = text


def read_text(file: Path) -> tuple[str | None, str]:
    """Return the text, or None if there is no file, and the encoding that writes it back as it was."""
    try:
        content = read_regular(file, MAX_FILE_BYTES)
        if content is None and file.is_symlink():
            raise Unreadable(file, 1, f"is a link to {file.readlink()}, which is not there")
        if content is None:
            return None, "utf-8"
        encoding = json.detect_encoding(content)  # YAML has the same rules for this as JSON.
        return content.decode(encoding), encoding
    except OSError as error:
        raise Unreadable(file, 1, with_privacy_hint(f"cannot be read: {error.strerror}")) from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Unreadable(file, line, "is not UTF-8 text; save it as UTF-8") from error


def holds(file: Path, text: str | None) -> bool:
    try:
        return read_text(file)[0] == text
    except Unreadable:
        return False
