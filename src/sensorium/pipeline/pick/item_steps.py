"""The steps of picking that need no memory. Each is a function that looks at one item, and may narrow it.

A step returns nothing to pass the item on, or the reason for dropping it. It raises `BadInput` if the item
cannot be read as the settings require. `steps_for` gives their order.
"""

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntFlag
from functools import partial
from typing import Any, NamedTuple

from sensorium.model.errors import BadInput
from sensorium.model.regexes import Regex
from sensorium.model.text import Masker
from sensorium.pipeline.gate.numbers import read_number
from sensorium.pipeline.pick import markup
from sensorium.pipeline.pick.expressions import search
from sensorium.pipeline.pick.settings import LIMITS, PickSettings
from sensorium.pipeline.pick.sifted import Phase

UNPARSED: Any = object()
NO_MATCH = "not matching `match`"


class Form(IntFlag):
    """What an item is, which decides the steps that it passes."""

    DOCUMENT = 1
    LINE = 2
    FACT = 4
    LISTED = 8
    """An item of a list, under `each`."""
    CHANGE = 16
    ASIDE = 32
    """A fact or change of a sensor that also gives values. Picks and conditions are about those."""


class NotFound(BadInput):
    """The item was read, and what is to be picked is not in it."""


@dataclass(slots=True)
class Item:
    """One document, line, fact or change on its way through the steps."""

    form: Form
    content: Any
    """A text. A step may put a number, or any JSON value, in its place."""
    parsed: Any = UNPARSED
    """The JSON value that `select` and `where` search, once it is known."""
    is_html: bool = False
    masker: Masker | None = None
    """For a document, whose text is masked only once it has been taken out of its JSON or HTML."""
    text_fields: tuple[str, ...] = ()
    """For a fact, the only fields of its data that are its text."""

    def json(self) -> Any:
        if self.parsed is UNPARSED:
            text = self.content.removeprefix("\ufeff")
            # A stack trace that is printed below a JSON line is part of its entry, but not of its JSON.
            if self.form is Form.LINE and (head := text.partition("\n")[0].rstrip()).endswith("}"):
                text = head
            try:
                self.parsed = json.loads(text)
            except (ValueError, RecursionError):
                noun = "line" if self.form is Form.LINE else "reply"
                raise BadInput(f"the {noun} is not JSON") from None
        return self.parsed

    def text(self) -> str:
        return self.text_of(self.content)

    def text_of(self, value: Any) -> str:
        return self.masker.text(as_text(value)) if self.masker else as_text(value)

    def searched_texts(self) -> Iterator[str]:
        """What `match` and `exclude` search: each line, and the texts in the data of a fact."""
        if self.text_fields and isinstance(self.parsed, dict):
            pending = [self.parsed.get(name) for name in reversed(self.text_fields)]
        else:
            yield from self.text().split("\n")
            pending = [] if self.form is Form.LINE else [self.parsed]
        while pending:
            value = pending.pop()
            if isinstance(value, str):
                yield value
            elif isinstance(value, dict | list):
                pending.extend(value.values() if isinstance(value, dict) else value)


class ItemStep(NamedTuple):
    """One step of picking or filtering, named for the setting that asks for it."""

    name: str
    forms: Form
    apply: Callable[[Item], str | None]
    phase: Phase = Phase.PICK
    source_can_apply: bool = False
    """A source of lines may apply it while it reads, and says so with `Lines.unmatched`."""
    tests_fields: bool = False
    """It tests the fields of an item's JSON, so a field that is never there shows a mistake."""
    unreadable: str = ""
    """The reason for dropping an item that it cannot read, if the usual one does not fit."""


def steps_for(settings: PickSettings) -> list[ItemStep]:
    """The steps that these settings ask for, in the order in which an item passes them."""
    css, select, extract = map(settings.shared, ("css", "select", "extract"))
    match, exclude, where = map(settings.shared, ("match", "exclude", "where"))
    as_list = settings.is_given("each")
    picks = bool(select or extract)
    events = Form.LINE | Form.FACT | Form.LISTED | Form.CHANGE
    picked = Form.DOCUMENT if as_list else Form.DOCUMENT | Form.LINE | Form.FACT
    matched = filtered = events | Form.ASIDE
    if settings.match_is_condition():
        # It tests the values that are picked from facts, so it cannot also choose those facts.
        matched = Form.CHANGE if picks else events
    numeric = picks if settings.is_given("per") else settings.is_given(*LIMITS)
    numbered = picked & (Form.LINE | Form.FACT if picks else Form.LINE)
    wanted = [
        (css, ItemStep("css", Form.DOCUMENT, partial(_css, css, settings.shared("attr"), as_list))),
        (not (css or select), ItemStep("text", Form.DOCUMENT, _page_text)),
        (match, ItemStep("match", matched, partial(_match, match), Phase.FILTER, source_can_apply=True)),
        (exclude, ItemStep("exclude", filtered, partial(_exclude, exclude), Phase.FILTER)),
        (where, ItemStep("where", filtered, partial(_where, where), Phase.FILTER, tests_fields=True)),
        (select, ItemStep("select", picked, partial(_select, select))),
        (extract, ItemStep("extract", picked, partial(_extract_all if as_list else _extract, extract))),
        (numeric, ItemStep("number", numbered, _number, unreadable="being no number")),
    ]
    return [step for is_wanted, step in wanted if is_wanted]


def as_text(value: Any) -> str:
    """A text as it is, and any other JSON value with a line for each field, so that a diff can name it."""
    if isinstance(value, str):
        return value
    return json.dumps(value, indent=1, sort_keys=True, ensure_ascii=False)


def _css(css: str, attr: str | None, as_list: bool, item: Item) -> None:
    texts = markup.select(item.content, css, attr)
    item.content = texts if as_list else "\n".join(texts)


def _page_text(item: Item) -> None:
    if item.is_html:
        item.content = markup.visible_text(item.content)
        if not item.content:
            raise BadInput("the page has no text; its scripts are not run")


def _match(pattern: Regex, item: Item) -> str | None:
    return None if any(map(pattern.is_in, item.searched_texts())) else NO_MATCH


def _exclude(pattern: Regex, item: Item) -> str | None:
    return "matching `exclude`" if any(map(pattern.is_in, item.searched_texts())) else None


def _where(test: str, item: Item) -> str | None:
    result = search(test, item.json(), "where")
    # In JMESPath 0 is true, and what is null, false or empty is not.
    return None if result or type(result) in (int, float) else "not passing `where`"


def _select(expression: str, item: Item) -> None:
    found = search(expression, item.json(), "select")
    if found is None:
        noun = {Form.LINE: "line", Form.FACT: "fact's data"}.get(item.form, "reply")
        raise NotFound(f"select {expression!r} finds nothing in the {noun}")
    item.content = found
    item.parsed = None
    if isinstance(found, float) and not math.isfinite(found):
        raise BadInput(f"select {expression!r} finds {found}, which is no number")


def _extract(pattern: Regex, item: Item) -> str | None:
    whole = item.text()
    if item.form is Form.FACT:
        texts = list(item.searched_texts())
    else:  # Line by line as well, so that ^ and $ hold at the ends of each.
        texts = [whole, *whole.splitlines()] if "\n" in whole else [whole]
    for text in texts:
        if (found := pattern.first_group(text)) is not None:
            item.content = found
            return None
    if item.form is Form.DOCUMENT:
        raise NotFound(f"extract {pattern.pattern!r} finds nothing in the text")
    return "not matching `extract`"


def _extract_all(pattern: Regex, item: Item) -> None:
    texts = map(item.text_of, item.content) if isinstance(item.content, list) else item.text().splitlines()
    item.content = [found for text in texts if (found := pattern.first_group(text)) is not None]


def _number(item: Item) -> None:
    if type(item.content) not in (int, float):
        read_number(item.text())
