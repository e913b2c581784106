"""Reads YAML into plain values, and remembers where each key stands, for messages and for edits.

Values are built from the parser's events, so the limits hold before anything grows. A word becomes a
number only if nothing is lost by that: `1.10` and `007` stay text, which a numeric field still reads.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from sensorium.config.text import MAX_FILE_BYTES, Unreadable

MAX_DEPTH = 32
MAX_VALUES = 500_000

Keys = tuple[str | int, ...]

_PARSER = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
_WORDS = {
    spelling: value
    for word, value in {"true": True, "false": False, "null": None, "~": None, "": None}.items()
    for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(r"-?[0-9]{1,18}(\.[0-9]{1,18})?")
_NO_BREAK = "has a no-break space, as text copied from a page may; use a plain one"
_QUOTE = "put quotes round a value that holds `: ` or starts with a sign"


class Location(NamedTuple):
    """Where a key and its value stand. Offsets count characters."""

    line: int
    column: int
    start: int
    key_end: int
    value_start: int
    end: int


@dataclass
class Document:
    """A parsed YAML file: its text, its values, and the location of each key."""

    file: Path
    text: str
    data: Any = None
    locations: dict[Keys, Location] = field(default_factory=dict)
    repeats: list[tuple[Keys, int]] = field(default_factory=list)
    """Keys that come a second time, with that line. `data` has the first."""

    def line(self, keys: Keys) -> int:
        """The line of a key, or of its nearest parent."""
        while keys and keys not in self.locations:
            keys = keys[:-1]
        return self.locations[keys].line if keys else 1

    def top(self) -> dict[str, Any]:
        """The top-level keys and their values."""
        if not isinstance(self.data, dict | None):
            raise Unreadable(self.file, self.line(()), "must be keys and values, such as `sensors:`")
        return self.data or {}

    def blank(self, keys: Keys) -> bool:
        """Whether nothing at all, not even `null`, follows the key."""
        location = self.locations.get(keys)
        return location is not None and location.value_start >= location.end


def plain_value(word: str) -> Any:
    """The value of an unquoted YAML scalar."""
    if number := _NUMBER.fullmatch(word):
        value = float(word) if number[1] else int(word)
        return value if str(value) == word else word
    return _WORDS.get(word, word)


def parse(file: Path, text: str) -> Document:
    """Parse a YAML text, or raise `Unreadable` with a message that never quotes the text."""
    document = Document(file, text)
    try:
        _Builder(document).build()
    except yaml.MarkedYAMLError as error:
        raise _explained(document, error) from None
    except (yaml.YAMLError, UnicodeError):
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, found.start() if found else 0) + 1
        raise Unreadable(file, line, "holds a control character; remove it", "syntax") from None
    return document


def _explained(document: Document, error: yaml.MarkedYAMLError) -> Unreadable:
    lines = document.text.splitlines() or [""]
    at = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    began = min(error.context_mark.line if error.context_mark else at, len(lines) - 1)
    if re.match(r" *\t", lines[at]):
        text = "is indented with a tab; use spaces"
    elif "\xa0" in lines[at]:
        text = _NO_BREAK
    elif lines[at].lstrip().startswith("```"):
        text = "is a Markdown fence; remove it"
    elif "quoted scalar" in (error.context or ""):
        at, text = began, f"{error.problem} in quotes; close them, and use single ones round a backslash"
    elif "flow" in (error.context or ""):
        at, text = began, f"{error.problem}; close the bracket, and {_QUOTE}"
    elif "simple key" in (error.context or ""):
        at, text = began, "is not `key: value`; write a colon and a space after the key"
    else:
        text = f"{error.problem}; check the indentation, and {_QUOTE}"
    return Unreadable(document.file, at + 1, text, "syntax")


class _Builder:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._events: Iterator[Any] = yaml.parse(document.text, _PARSER)
        self._anchors: dict[str, tuple[Any, int, int, int]] = {}
        self._values = self._characters = self._depth = self._end = 0

    def build(self) -> None:
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                first = next(self._events)
                if (value := self._value(first, ())) is None:
                    continue
                if self._document.data is not None:
                    raise self._refusal(event, "starts a second document; remove this `---`")
                self._document.data = value
                self._locate((), first, first)

    def _refusal(self, event: Any, text: str) -> Unreadable:
        return Unreadable(self._document.file, event.start_mark.line + 1, text, "syntax")

    def _locate(self, keys: Keys, key: Any, value: Any) -> None:
        mark = key.start_mark
        self._document.locations[keys] = Location(
            mark.line + 1, mark.column, mark.index, key.end_mark.index, value.start_mark.index, self._end
        )

    def _grow(self, event: Any, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        self._depth = max(self._depth, depth)
        if depth > MAX_DEPTH:
            raise self._refusal(event, f"nests more than {MAX_DEPTH} levels deep")
        if self._values > MAX_VALUES or self._characters > 4 * MAX_FILE_BYTES:
            raise self._refusal(event, f"holds more than {MAX_VALUES:,} values or 16 MiB, aliases included")

    def _value(self, event: Any, keys: Keys) -> Any:
        self._end = event.end_mark.index
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._refusal(event, "names no anchor; put quotes round a value that starts with *")
            value, values, characters, height = self._anchors[event.anchor]
            self._grow(event, values, characters, len(keys) + height)
            return value
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self._refusal(event, "has a tag; put quotes round a value that starts with !")
        values, characters, outer_depth, self._depth = self._values, self._characters, self._depth, 0
        if isinstance(event, yaml.ScalarEvent):
            self._grow(event, 1, len(event.value), len(keys))
            value = event.value if event.style or event.tag else plain_value(self._text(event))
        else:
            self._grow(event, 1, 0, len(keys))
            value = self._mapping(keys) if isinstance(event, yaml.MappingStartEvent) else self._list(keys)
        if event.anchor:
            grown = self._values - values, self._characters - characters, self._depth - len(keys)
            self._anchors[event.anchor] = value, *grown
        self._depth = max(self._depth, outer_depth)
        return value

    def _text(self, event: Any) -> str:
        text: str = event.value
        if "\xa0" in text and not event.style and (":\xa0" in text or text != text.strip()):
            raise self._refusal(event, _NO_BREAK)
        return text

    def _members(self) -> Iterator[Any]:
        for event in self._events:
            if type(event) in (yaml.MappingEndEvent, yaml.SequenceEndEvent):
                break
            yield event
        # A closing bracket is part of the value. The comments after an indented block are not.
        if event.end_mark.index > event.start_mark.index:
            self._end = event.end_mark.index

    def _list(self, keys: Keys) -> list[Any]:
        items = []
        for index, event in enumerate(self._members()):
            items.append(self._value(event, (*keys, index)))
            self._locate((*keys, index), event, event)
        return items

    def _mapping(self, keys: Keys) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key in self._members():
            if not hasattr(key, "value"):
                raise self._refusal(key, f"has a key that is not a word; {_QUOTE}")
            self._grow(key, 0, len(self._text(key)), 0)
            inner = (*keys, key.value)
            first = next(self._events)
            value = self._value(first, inner)
            if key.value == "<<":
                for base in value if isinstance(value, list) else [value]:
                    if not isinstance(base, dict):
                        raise self._refusal(key, "`<<` takes aliases of mappings")
                    merged = base | merged
            elif key.value in own:
                self._document.repeats.append((inner, key.start_mark.line + 1))
            else:
                own[key.value] = value
                self._locate(inner, key, first)
        return merged | own if merged else own
