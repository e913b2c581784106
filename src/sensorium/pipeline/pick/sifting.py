"""Puts one run's material through the item steps, which need no memory.

This is the costly half of picking, since it parses and searches. It changes nothing that is stored, so the
runtime may do it in a thread.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from sensorium.model.digests import digest
from sensorium.model.errors import BadInput
from sensorium.model.material import Document, Gives, Lines, Material
from sensorium.model.readings import Change, Condition, Value
from sensorium.model.signals import Signal
from sensorium.model.text import Masker, cut
from sensorium.pipeline.intake import take_in, take_in_fact
from sensorium.pipeline.pick import markup
from sensorium.pipeline.pick.expressions import FieldSearch, WhereField, search
from sensorium.pipeline.pick.item_steps import NO_MATCH, UNPARSED, Form, Item, ItemStep, NotFound, steps_for
from sensorium.pipeline.pick.lists import items_of, summary_of, with_identity
from sensorium.pipeline.pick.settings import LIMITS, PickSettings
from sensorium.pipeline.pick.sifted import Listing, Occurrence, Phase, Sifted

LIST_ITEM = "list.item"

_ALERTS = Gives.FACTS | Gives.CONDITIONS
"""The forms of a kind that gives alerts beside facts. Filters also apply to alerts that begin."""
_NOT_FINITE = re.compile(r"[-+]?(?:nan|inf|infinity)[,;]?", re.IGNORECASE)
_QUICK_CHARS = 16_000
_ITEM_COST = 200
"""What one more line or reading costs to sift, in characters of a document."""
_MAX_LINE_CHARS = 2000
_BOTH_PHASES = frozenset(Phase)


class Sifter:
    """Applies one sensor's item steps."""

    def __init__(self, settings: PickSettings, *, tracing: bool = False) -> None:
        self._settings = settings
        self._tracing = tracing
        steps = steps_for(settings)
        self._steps = {form: [step for step in steps if step.forms & form] for form in Form}
        self._steps_after_source = [step for step in self._steps[Form.LINE] if not step.source_can_apply]
        self._gives = settings.gives()
        self._as_list = settings.is_given("each")
        self._counts = settings.is_given("per")
        self._picks = settings.is_given("select", "extract", "css")
        self._lines_are_values = self._picks or (settings.is_given(*LIMITS) and not self._counts)
        self._last_documents: dict[str, tuple[Document, Sifted]] = {}

    def sift(
        self,
        materials: Sequence[Material],
        masker: Masker,
        source: str,
        has_values: bool,
        unseen_fields: Sequence[WhereField],
    ) -> Sifted:
        """`source` is the key of one source of a list. The last two are what earlier runs have shown."""
        only = materials[0] if len(materials) == 1 else None
        last = self._last_documents.get(source)
        if last and last[0] is only:
            return replace(last[1], dropped={})
        sifted = Sifted(trace=[] if self._tracing else None)
        sifted.where = FieldSearch(unseen_fields) if unseen_fields else None
        sifted.has_values = not self._as_list and (
            has_values or any(isinstance(material, Value | Document) for material in materials)
        )
        for material in materials:
            if isinstance(material, Lines):
                self._lines(material, source, masker, sifted)
            elif isinstance(material, Document):
                self._document(material, "", masker, sifted, is_first=last is None)
            elif isinstance(material, Value) and (self._picks or self._as_list):
                document = Document(str(material.value), material.key, data=material.data)
                self._document(document, material.message, masker, sifted)
            elif isinstance(material, Condition) and material.met and self._gives == _ALERTS:
                if self._passes(Item(Form.CHANGE, material.message, material.data), sifted):
                    sifted.kept.append(material)
            elif isinstance(material, Condition | Value):
                sifted.kept.append(material)
            else:
                self._event(material, sifted)
        if isinstance(only, Document):
            self._last_documents[source] = only, sifted
        return sifted

    def may_be_slow(self, materials: Sequence[Material]) -> bool:
        size = _ITEM_COST * len(materials)
        for material in materials:
            if isinstance(material, Lines):
                if self._lines_are_values or self._line_steps(material):
                    size += sum(map(len, material.entries)) + _ITEM_COST * len(material.entries)
            elif isinstance(material, Document):
                size += len(material.text)
            elif isinstance(material, Value) and isinstance(material.value, str):
                size += len(material.value)
        return size > _QUICK_CHARS

    def _line_steps(self, lines: Lines) -> list[ItemStep]:
        """The steps that these lines still have to pass. Their source may have applied `match` itself."""
        return self._steps[Form.LINE] if lines.unmatched is None else self._steps_after_source

    def _passes(self, item: Item, sifted: Sifted, steps: Sequence[ItemStep] | None = None) -> bool:
        """Put a line, fact or change through these steps, or else through all those for its form."""
        sample = item.content
        for step in self._steps[item.form] if steps is None else steps:
            try:
                reason = step.apply(item)
            except BadInput as error:
                if step.phase not in sifted.unreadable or not isinstance(error, NotFound):
                    sifted.unreadable[step.phase] = error
                if step.tests_fields and sifted.where and item.parsed is not UNPARSED:
                    sifted.where.look_at(item.parsed, passed=False)
                sifted.note(step.name, f"cannot read {sample}: {error}")
                sifted.drop(step.unreadable or f"being unreadable to `{step.name}`", sample)
                return False
            if step.tests_fields:
                sifted.read.add(step.phase)
                if sifted.where:
                    sifted.where.look_at(item.parsed, passed=not reason)
            if reason:
                sifted.note(step.name, f"dropped {sample}")
                sifted.drop(reason, sample)
                return False
            if sifted.trace is not None:
                sifted.note(step.name, f"kept {sample}" if item.content is sample else item.text())
        sifted.read |= _BOTH_PHASES
        return True

    def _lines(self, lines: Lines, source: str, masker: Masker, sifted: Sifted) -> None:
        entries = list(map(masker.text, lines.entries)) if masker else lines.entries
        steps = self._line_steps(lines)
        if lines.unmatched:
            sifted.drop(NO_MATCH, masker.text(lines.last_unmatched), lines.unmatched)
            sifted.note("match", f"kept {len(entries):,} and dropped {lines.unmatched:,}")
        if self._lines_are_values:
            message = self._settings.picked_name(lines.origin, source or lines.key)
            not_finite: list[str] = []
            for entry in entries:
                if self._passes(item := Item(Form.LINE, entry), sifted, steps):
                    data = {"line": cut(entry, _MAX_LINE_CHARS)} if self._picks else None
                    sifted.kept.append(take_in(Value(_value(item), message, lines.key, data), masker))
                elif not self._counts and isinstance(item.content, str | float):
                    not_finite += [entry] if _NOT_FINITE.fullmatch(str(item.content).strip()) else []
            if not_finite:  # No limit can judge a loss of `nan`, yet it is the news that was waited for.
                sifted.kept.append(replace(lines, entries=not_finite))
            return
        if steps:
            entries = [entry for entry in entries if self._passes(Item(Form.LINE, entry), sifted, steps)]
        sifted.kept.append(replace(lines, entries=entries))

    def _event(self, event: Change | Signal, sifted: Sifted) -> None:
        if isinstance(event, Signal):
            form = Form.FACT
            text = event.summary or event.type
            fact_id = event.id
            is_declared = Gives.FACTS in self._gives
        else:
            form = Form.CHANGE
            text = event.message
            fact_id = ""
            is_declared = self._gives == Gives.UNDECLARED
        item = Item(
            Form.ASIDE if sifted.has_values else form,
            text,
            event.data,
            text_fields=self._settings.TEXT_FIELDS,
        )
        if not is_declared:
            sifted.kept.append(event)
        elif not self._passes(item, sifted):
            return
        elif isinstance(event, Signal) and item.form is Form.FACT and self._picks and not self._as_list:
            value = Value(_value(item), self._settings.picked_name(""), event.subject, event.data)
            sifted.kept.append(Occurrence(value, fact_id))
        else:
            sifted.kept.append(
                Occurrence(event, fact_id) if self._counts and not sifted.has_values else event
            )

    def _document(
        self, document: Document, message: str, masker: Masker, sifted: Sifted, *, is_first: bool = False
    ) -> None:
        item = Item(Form.DOCUMENT, document.text, is_html=document.is_html, masker=masker)
        try:
            for step in self._steps[Form.DOCUMENT]:
                try:
                    step.apply(item)
                except markup.NoText as error:
                    # It goes on as empty, so that the first text to appear there is a change.
                    sifted.failures.append(error)
                    item.content = [] if self._as_list else ""
                if sifted.trace is not None and item.content is not document.text:
                    sifted.note(step.name, item.text())
            if self._as_list:
                sifted.kept.append(Listing(document.key, self._listed(item, masker, sifted)))
                return
        except BadInput as error:
            sifted.failures.append(BadInput(f"{document.origin}: {error}") if document.origin else error)
            return
        if item.content != "":
            sifted.read.add(Phase.PICK)
        message = message or self._settings.picked_name(document.origin, document.key)
        formerly = self._with_hidden_text(document, masker) if is_first else None
        value = Value(_value(item), message, document.key, document.data, formerly)
        sifted.kept.append(take_in(value, masker))
        sifted.output = cut(str(value.value), 500)

    def _with_hidden_text(self, document: Document, masker: Masker) -> str | None:
        """A page's value as release 0.1.0 read it, so that the gate can tell an upgrade from a change."""
        if not document.is_html or self._settings.is_given("select", "extract", "attr", "per"):
            return None
        if not (css := self._settings.shared("css")):
            return masker.text(markup.visible_text(document.text, hidden=True))
        try:
            return masker.text("\n".join(markup.select(document.text, css, hidden=True)))
        except markup.NoText:
            return ""

    def _listed(self, document: Item, masker: Masker, sifted: Sifted) -> dict[str, Signal]:
        identity = self._settings.shared("id")
        values = items_of(document, has_id=bool(identity))
        facts = {}
        unnamed = 0
        sifted.note("each", f"a list of {len(values):,}")
        for value in masker.json(values):
            item = Item(Form.LISTED, summary_of(value), value)
            if (name := search(identity, value, "id") if identity else value) is None:
                unnamed += 1
                sifted.drop("having no `id`", item.content)
            elif self._passes(item, sifted):
                data = value if isinstance(value, dict) else {"value": value}
                summary = with_identity(item.content, identity, name)
                facts[digest(name)] = take_in_fact(Signal(LIST_ITEM, data, summary), masker)
        if identity and values and unnamed == len(values):
            raise BadInput(f"id {identity!r} finds nothing in the items")
        return facts


def _value(item: Item) -> float | str:
    found = item.content
    # A whole number that no float can hold is an id, and every digit of it counts.
    if isinstance(found, float) or (type(found) is int and abs(found) < 2**53):
        return found
    return item.text().strip()
