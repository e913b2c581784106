"""Summarizes a log entry in one line. A JSON line is read by its fields."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from sensorium.model.text import cut
from sensorium.pipeline.logs.entries import cause_of

MAX_LINE_CHARS = 2000
MAX_LINES = 100
"""The most lines kept of an entry. Of a longer one, the start and the end are kept."""

_MAX_FIELDS_CHARS = 16_000
_PLACE = re.compile(r"(?<![\w./@-])[\w./@-]++(?<=[a-z]):\d+")
_SOURCE_FILE = re.compile(r"\.[a-z]{1,5}:")
_LABELLED = re.compile(r"\b[A-Z]{4,}:  .*")

_LEVEL_FIELDS = ("level", "severity", "levelname", "log.level", "lvl", "loglevel", "level_name", "@l")
_MESSAGE_FIELDS = ("message", "msg", "event", "@m", "@mt", "@message", "short_message", "log", "text")
_ERROR_FIELDS = ("error", "err", "exception", "error.message", "exc_info", "@x", "reason", "stack")
_NUMBERED_LEVELS = {10: "trace", 20: "debug", 30: "info", 40: "warn", 50: "error", 60: "fatal"}  # pino's
_IDENTIFYING_FIELD = re.compile(
    r"(?:.*[._]|http|error|exit)?(?:status|code|errno|service|component)(?:_?code)?"
)
_NUMBERED_NAME = re.compile(r"[A-Za-z][-_.A-Za-z]{1,40}\d{1,5}")
_ID_FIELD = re.compile(r"(?:.*[._])?id|(?:request|req|trace|span|user|session)id|thread.*")


class Summary(NamedTuple):
    """An entry in one line, in the forms that grouping needs."""

    identity: str
    """The part that identifies the event, from which the key is made."""
    message: str
    """What a wake shows."""
    plain: str
    """The first line and the cause, with JSON left unparsed."""
    data: dict[str, Any]


def identities(entries: Sequence[str], limit: int) -> list[str]:
    """The start of each entry's identity. A plain line is not summarized, which is faster in a flood."""
    return [
        (summarize(each).identity if "\n" in each or each[-1:] == "}" else each)[:limit] for each in entries
    ]


def summarize(entry: str) -> Summary:
    lines = entry.split("\n")
    head = lines[0].strip()
    plain = cut(head, MAX_LINE_CHARS)
    if len(lines) == 1:
        return _summarize_json(head) or Summary(plain, plain, plain, {})
    if cause := cause_of(lines):
        plain = f"{cut(head, 200)} … {cut(cause, MAX_LINE_CHARS)}"
    if len(lines) > MAX_LINES:
        half = MAX_LINES // 2
        lines = [*lines[:half], f"… {len(lines) - MAX_LINES} more lines …", *lines[-half:]]
    lines = [cut(line, MAX_LINE_CHARS) for line in lines]
    if not cause and (of_fields := _summarize_json(head)):
        return of_fields._replace(data=of_fields.data | {"lines": lines})
    place = "" if cause or first_place(plain) else first_place("\n".join(lines[1:]))
    identity = f"{plain} (at {place})" if place else plain
    details = [cut(found[0], 200) for line in lines[1:4] if (found := _LABELLED.search(line))]
    return Summary(identity, " … ".join([identity, *details]), plain, {"lines": lines})


def first_place(text: str) -> str:
    """The first `file:line` in a text, or nothing."""
    return next((place for place in _PLACE.findall(text) if _SOURCE_FILE.search(place)), "")


def _summarize_json(line: str) -> Summary | None:
    """Lead with level, message and error. Of the other fields, only codes and names identify the event."""
    start = line.find('{"', 0, 200)
    try:
        fields = json.loads(line[start:]) if start >= 0 and line.endswith("}") else {}
        rest = dict(_flattened(fields))
    except (ValueError, RecursionError):
        return None
    level = _pop_first(rest, _LEVEL_FIELDS)
    texts = [_pop_first(rest, _MESSAGE_FIELDS), _pop_error(rest)]
    if not any(texts):
        return None
    level = _NUMBERED_LEVELS.get(int(level), level) if level.isascii() and level.isdigit() else level
    lead = f"{level.upper()} {': '.join(cut(_main_line(text), 500) for text in texts if text)}"
    identifying = [name for name, value in rest.items() if _is_identifying(name, value)]
    identity = (
        " ".join([lead, *(f"{name}={rest.pop(name)}" for name in identifying)]).strip().replace("\n", " ")
    )
    # Some loggers put the JSON after a plain message, which is then the better part.
    identity = f"{line[:start]}{identity}"
    message = " ".join([identity, *(f"{name}={cut(value, 60)}" for name, value in rest.items())])
    data = {"fields": fields} if len(line) <= _MAX_FIELDS_CHARS else {}
    return Summary(identity, cut(message, MAX_LINE_CHARS), cut(line, MAX_LINE_CHARS), data)


def _flattened(fields: dict[str, Any], prefix: str = "") -> list[tuple[str, str]]:
    flat = []
    for name, value in fields.items():
        if isinstance(value, dict) and prefix.count(".") < 2:
            flat += _flattened(value, f"{prefix}{name.lower()}.")
        elif value not in (None, ""):
            flat.append((prefix + name.lower(), value if isinstance(value, str) else json.dumps(value)))
    return flat


def _pop_first(fields: dict[str, str], names: tuple[str, ...]) -> str:
    return next((fields.pop(name) for name in (*names, f"fields.{names[0]}") if name in fields), "")


def _pop_error(fields: dict[str, str]) -> str:
    for name in _ERROR_FIELDS:
        if text := fields.pop(name, "") or fields.pop(f"{name}.message", ""):
            kind = fields.pop(f"{name}.type", "") or fields.pop(f"{name}.name", "")
            return f"{kind}: {text}" if kind else text
    return ""


def _main_line(text: str) -> str:
    """The most informative line of a JSON field, which may hold a whole stack trace."""
    lines = text.strip().split("\n")
    return lines[-1] if lines[0].startswith("Traceback") else lines[0]


def _is_identifying(name: str, value: str) -> bool:
    if _IDENTIFYING_FIELD.fullmatch(name):
        return len(value) <= 40
    return bool(_NUMBERED_NAME.fullmatch(value)) and not _ID_FIELD.fullmatch(name)
