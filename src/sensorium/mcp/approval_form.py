"""The form in which a person approves a request, laid out so that the client hides none of its text.

Claude Code shows four lines of a message and cuts each at the window's edge. Codex cuts a message at the
window's foot. So lines are wrapped here, and those past the message go into fields before the answer.
"""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from mcp.types import ElicitRequestFormParams

from sensorium.mcp.clients import CLAUDE_CODE, CODEX

ANSWER = "verdict"
"""The answer field's name. It sorts after the text fields, for clients that order fields by name."""
NO = "no"
YES = "yes"
ALWAYS = "always"

_TITLES = {NO: "No", YES: "Yes", ALWAYS: "Yes, always"}
_USUAL_COLUMNS = 80
_CLAUDE_CODE_MESSAGE_LINES = 4
_CLAUDE_CODE_MARGIN = 22
"""The columns that its field labels and borders take."""
_CODEX_PAGE_LINES = 14
"""What fits beside the choices in a window of 24 rows."""
_CODEX_MARGIN = 4
_LEAD_IN = "(continued)"
_CONTINUED = "    ↪ "


def approval_form(
    client: str, lines: Sequence[str], question: str, *, always: bool
) -> ElicitRequestFormParams:
    """The answer is a required choice with no default, and "no" comes first.

    Codex with full access accepts a form that has no fields, and other clients fill in defaults.
    """
    choices = [NO, YES, *([ALWAYS] if always else [])]
    answer = {
        "type": "string",
        "title": "Approve?",
        "oneOf": [{"const": choice, "title": _TITLES[choice]} for choice in choices],
    }
    fields: list[dict[str, Any]] = []
    if client == CLAUDE_CODE:
        rows = _wrapped(lines, _terminal_columns() - _CLAUDE_CODE_MARGIN)
        lines = rows[:_CLAUDE_CODE_MESSAGE_LINES]
        rest = rows[_CLAUDE_CODE_MESSAGE_LINES:]
        # The field that has the cursor shows only the end of its text, so the first holds none.
        fields = [{"type": "string", "title": "·", "default": row} for row in rest and [_LEAD_IN, *rest]]
    elif client == CODEX:
        rows = _wrapped(lines, _terminal_columns() - _CODEX_MARGIN)
        if len(rows) > _CODEX_PAGE_LINES:
            # It shows one field at a time, each under the message.
            *pages, last = _pages(rows, _CODEX_PAGE_LINES - 2)
            fields = [
                {"type": "string", "title": "Read on", "description": p, "enum": ["Next"]} for p in pages
            ]
            answer["description"] = last
            lines = [question]
    else:
        answer["title"] = question
    properties = {f"text{number:05}": field for number, field in enumerate(fields)} | {ANSWER: answer}
    schema = {"type": "object", "properties": properties, "required": [ANSWER]}
    return ElicitRequestFormParams(message="\n".join(lines), requested_schema=schema)


def _pages(rows: list[str], size: int) -> list[str]:
    """Split rows into pages from the end, so that the permission requests share the last page."""
    return ["\n".join(rows[max(end - size, 0) : end]) for end in range(len(rows), 0, -size)][::-1]


def _wrapped(lines: Sequence[str], columns: int) -> list[str]:
    return [row for line in lines for row in _rows(line.expandtabs(4), max(columns, 20))]


def _rows(line: str, columns: int) -> Iterator[str]:
    """Wrap a line, at a space if possible. Continuations are marked, so that none can fake a heading."""
    row = ""
    used = 0
    for character in line:
        if used + _width(character) > columns:
            at = space + 1 if (space := row.rfind(" ")) > len(row) // 2 + len(_CONTINUED) else len(row)
            yield row[:at]
            row = _CONTINUED + row[at:]
            used = sum(map(_width, row))
        row += character
        used += _width(character)
    yield row


def _width(character: str) -> int:
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1


def _terminal_columns() -> int:
    """The width of the window of the client that started this server."""
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.get_terminal_size(terminal.fileno()).columns or _USUAL_COLUMNS
    return _USUAL_COLUMNS
