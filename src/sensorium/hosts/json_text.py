"""Editing JSON as text, so that its comments, order and layout stay as the user wrote them.

Comments are overwritten with spaces in a copy, which `json` can read and whose offsets are the original's.
Removing what was added gives back the same text.
"""

import json
import re
from dataclasses import dataclass
from typing import Any

from sensorium.model.errors import BadInput

Keys = tuple[str | int, ...]

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*+"|//[^\r\n]*|/\*.*?\*/|\A\ufeff', re.DOTALL)
_BETWEEN = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


@dataclass(frozen=True)
class _Item:
    start: int
    """Where the item starts: at its key, if it has one."""
    value_start: int
    end: int
    value: Any


class JsonText:
    """A JSON document with comments, edited in place. `text` is its current content."""

    def __init__(self, text: str) -> None:
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._step = found[1] if (found := re.search(r'\n([ \t]+)"', text)) else "  "
        self._read(text)

    def get(self, path: Keys) -> Any:
        return item.value if (item := self._find(path)) else None

    def paths(self, path: Keys, depth: int) -> list[Keys]:
        """The paths of all values that are `depth` levels below `path`."""
        if not depth:
            return [path]
        return [each for key in self._items(self._find(path)) for each in self.paths((*path, key), depth - 1)]

    def set(self, path: Keys, value: Any) -> None:
        if (item := self._find(path)) is None:
            self._add(path[:-1], {path[-1]: value})
        elif item.value != value:
            self._splice(item.value_start, item.end, self._written(value, self._indent(item.start)))

    def append(self, path: Keys, value: Any) -> None:
        self._add(path, [value])

    def remove(self, path: Keys) -> None:
        """Remove a value, and each enclosing object or list that this leaves empty."""
        if (item := self._find(path)) is None:
            return
        parent = self._find(path[:-1])
        assert parent
        siblings = list(self._items(parent).values())
        start = len(self.text[: item.start].rstrip())
        if len(siblings) == 1:
            outer = parent if path[:-1] else _Item(0, 0, len(self.text), None)
            around = self.text[outer.value_start : start] + self.text[item.end : outer.end]
            if len("".join(around.split())) > 2:  # It holds a comment.
                self._splice(self._cut_start(start, item), item.end, "")
            elif path[:-1]:
                self.remove(path[:-1])
            else:
                self._read("")
            return
        is_last = item == siblings[-1]
        comma = self._plain.index(",", (siblings[-2] if is_last else item).end)
        cuts = sorted([(self._cut_start(start, item), item.end), (comma, comma + 1)])
        self._read(self.text[: cuts[0][0]] + self.text[cuts[0][1] : cuts[1][0]] + self.text[cuts[1][1] :])

    def _cut_start(self, start: int, item: _Item) -> int:
        """Where to start cutting an item. The line break before it stays if it may end a comment."""
        return start if re.match(r",?[ \t]*\r?\n", self.text[item.end :]) else item.start

    def _add(self, path: Keys, more: dict[Any, Any] | list[Any]) -> None:
        if not self._plain.strip():
            self._read(f"{self.text}{self._newline if self.text else ''}{{}}{self._newline}")
        if (parent := self._find(path)) is None:
            return self.set(path, more)
        if type(parent.value) is not type(more):
            what = ".".join(map(str, path)) or "it"
            raise BadInput(f"{what} must be {'a list' if isinstance(more, list) else 'an object'}")
        indent = self._indent(parent.start)
        # What lies between the brackets, from the line break before the item to the one after it.
        inside = self._written(more, indent)[1:-1]
        at = len(self.text[: parent.end - 1].rstrip())
        added = inside.rstrip() if "\n" in self.text[at : parent.end] else inside
        siblings = list(self._items(parent).values())
        last, comma = (siblings[-1].end, ",") if siblings else (at, "")
        return self._splice(last, at, comma + self.text[last:at] + added)

    def _written(self, value: Any, indent: str) -> str:
        return json.dumps(value, indent=self._step, ensure_ascii=False).replace("\n", self._newline + indent)

    def _indent(self, at: int) -> str:
        line = self.text[self.text.rfind("\n", 0, at) + 1 : at]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def _splice(self, start: int, end: int, text: str) -> None:
        self._read(self.text[:start] + text + self.text[end:])

    def _read(self, text: str) -> None:
        self.text = text
        self._plain = _STRING_OR_COMMENT.sub(
            lambda found: found[0] if found[0][0] == '"' else re.sub(r"[^\n]", " ", found[0]), text
        )
        self._root = None
        if self._plain.strip():
            start = len(self._plain) - len(self._plain.lstrip())
            self._root = _Item(start, start, len(self._plain.rstrip()), json.loads(self._plain))

    def _find(self, path: Keys) -> _Item | None:
        item = self._root
        for key in path:
            item = self._items(item).get(key)
        return item

    def _items(self, parent: _Item | None) -> dict[str | int, _Item]:
        items: dict[str | int, _Item] = {}
        if parent and isinstance(parent.value, dict | list):
            end = parent.value_start + 1
            while (start := self._skip(end)) < parent.end - 1:
                key = len(items)
                value_start = start
                if isinstance(parent.value, dict):
                    key, end = _DECODER.raw_decode(self._plain, start)
                    value_start = self._skip(end)
                value, end = _DECODER.raw_decode(self._plain, value_start)
                items.pop(key, None)  # Of a repeated key, the last one counts.
                items[key] = _Item(start, value_start, end, value)
        return items

    def _skip(self, at: int) -> int:
        return found.end() if (found := _BETWEEN.match(self._plain, at)) else at
