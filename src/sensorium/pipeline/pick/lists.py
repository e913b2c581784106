"""The items that `each` finds in a document, and the line that a signal gives for one."""

import json
import re
from typing import Any

from sensorium.model.errors import BadInput
from sensorium.model.text import one_line
from sensorium.pipeline.pick.items import Item, as_text

MAX_LIST_ITEMS = 100_000

_TITLE_FIELDS = ("title", "name", "subject", "summary", "message", "text")
_LINK_FIELDS = ("html_url", "link", "url")
_JSON_START = re.compile(r'\[\s*[{"]|\{\s*"')


def items_of(document: Item, *, has_id: bool) -> list[Any]:
    """What was picked, which must be a list. Of a whole text: the JSON list that it is, or else its lines."""
    items = document.content
    if document.parsed is not None and not isinstance(items, list):
        items = _items_of_text(document.text().removeprefix("\ufeff"))
        if isinstance(items, dict) and has_id:  # A command that prints a JSON object a line has printed one.
            items = [items]
    if not isinstance(items, list):
        found = one_line(document.text(), 60)
        raise BadInput(f"each needs a list, and got {found}; pick the list with select")
    if len(items) > MAX_LIST_ITEMS:
        raise BadInput(f"the list has {len(items):,} items; each takes at most {MAX_LIST_ITEMS:,}")
    return items


def _items_of_text(text: str) -> Any:
    try:
        if isinstance(whole := json.loads(text), dict | list):
            return whole
    except (ValueError, RecursionError):
        pass
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    if not _JSON_START.match(text.lstrip()):
        return lines
    try:
        return list(map(json.loads, lines))
    except (ValueError, RecursionError):
        raise BadInput("the text begins as JSON, and is cut short or malformed") from None


def with_identity(summary: str, expression: str | None, identity: Any) -> str:
    """Add an item's `id` to a summary that does not show it, as in `Crash at start (number 7)`."""
    if not expression or isinstance(identity, dict | list) or as_text(identity) in summary:
        return summary
    return f"{summary} ({one_line(expression, 40)} {one_line(as_text(identity), 80)})"


def summary_of(value: Any) -> str:
    """An item in one line: its title and link if it has them, else its JSON."""
    if isinstance(value, dict):
        title, link = (
            next((value[name] for name in names if isinstance(value.get(name), str)), "")
            for names in (_TITLE_FIELDS, _LINK_FIELDS)
        )
        if title:
            return f"{one_line(title, 200)} {link}".rstrip()
    if isinstance(value, dict | list):
        return one_line(json.dumps(value, ensure_ascii=False), 400)
    return as_text(value)
