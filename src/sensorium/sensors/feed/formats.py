"""Parsing RSS, Atom and JSON Feed into one form."""

import io
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sensorium.model.errors import BadInput
from sensorium.pipeline.pick.markup import decode, visible_text

MAX_EXPANDED_CHARS = 50_000_000

_XML_LABEL = re.compile(rb"""\s*<\?xml[^>]*?encoding\s*=\s*["'](?!utf-?16)([\w.:-]+)""", re.I)
_ENTITY = re.compile(rb"<!ENTITY[^>]*")
_END_TAG = re.compile(rb"</(?:\w+:)?(?:rss|channel|feed|rdf)\s*>", re.I)
_NO_FEED = "the reply is not an RSS or Atom feed, nor a JSON Feed; if it is a web page, give its feed's URL"


@dataclass(frozen=True)
class Text:
    """A title or a summary as the feed has it."""

    source: str | None
    is_html: bool = False

    def plain(self) -> str:
        with suppress(BadInput):  # One item that nests too deeply must not hide the others.
            if self.source and self.is_html:
                return visible_text(self.source)
        return self.source or ""


@dataclass(frozen=True)
class Item:
    """One entry of a feed."""

    guid: str | None
    link: str | None
    title: Text
    summary: Text
    author: Text
    published: str | None
    updated: str | None
    time: tuple[int, ...]
    """The date in UTC, for sorting. It is empty if there is none that can be read."""
    link_is_guid: bool = False
    """The item has no link of its own, and its guid stands in for one."""


@dataclass(frozen=True)
class ParsedFeed:
    """A feed's title, and its items in the order in which it lists them."""

    title: Text
    items: list[Item]


def parse_feed(body: bytes, charset: str | None) -> ParsedFeed:
    """Read a reply's body, or raise `BadInput` with the cause."""
    declared = _XML_LABEL.match(body)
    text = decode(body, charset or (declared[1].decode() if declared else None)).lstrip()
    return _parse_json(text) if text.startswith("{") else parse_xml(text.encode(), "utf-8")


def parse_xml(body: bytes, charset: str | None) -> ParsedFeed:
    import feedparser

    # feedparser drops entities that nest, but would expand a long one as often as it is used.
    longest = max(map(len, _ENTITY.findall(body.replace(b"\0", b""))), default=0)
    if longest * body.count(b"&") > MAX_EXPANDED_CHARS:
        raise BadInput("the feed's XML entities expand too far")
    # Given text or bytes, feedparser would first try them as a URL or a file's name.
    feed = feedparser.parse(
        io.BytesIO(body),
        response_headers={"content-type": "application/xml" + (f"; charset={charset}" if charset else "")},
        sanitize_html=False,
        resolve_relative_uris=False,
    )
    if not feed.get("version"):
        raise BadInput(_NO_FEED)
    damaged = feed.bozo and not isinstance(feed.bozo_exception, feedparser.ThingsNobodyCaresAboutButMe)
    # In a feed that is cut off, half an item would count as new, and so would the missing items later.
    if damaged and not (feed.entries and _END_TAG.search(body)):
        raise BadInput("the feed is malformed or cut short")
    return ParsedFeed(_xml_text(feed.feed, "title"), [_xml_item(entry) for entry in feed.entries])


def _xml_item(entry: Any) -> Item:
    # feedparser's own `get` warns when it stands in for a missing `updated`.
    return Item(
        guid=entry.get("id"),
        link=entry.get("link"),
        title=_xml_text(entry, "title"),
        summary=_xml_text(entry, "summary"),
        author=_xml_text(entry, "author"),
        published=entry.get("published"),
        updated=dict.get(entry, "updated"),
        time=tuple(entry.get("published_parsed") or dict.get(entry, "updated_parsed") or ()),
        link_is_guid=not any(link.get("rel") == "alternate" for link in entry.get("links", ())),
    )


def _xml_text(element: Any, field: str) -> Text:
    return Text(element.get(field), element.get(f"{field}_detail", {}).get("type") != "text/plain")


def _parse_json(text: str) -> ParsedFeed:
    try:
        feed = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        raise BadInput("the feed is malformed") from None
    if "jsonfeed.org/version/" not in (_field(feed, "version") or ""):
        raise BadInput(_NO_FEED)
    if not isinstance(feed.get("items"), list):
        raise BadInput("the feed is malformed: it has no list of items")
    items = [_json_item(item, feed) for item in feed["items"] if isinstance(item, dict)]
    return ParsedFeed(Text(_field(feed, "title")), items)


def _json_item(item: dict[str, Any], feed: dict[str, Any]) -> Item:
    plain = _field(item, "content_text") or _field(item, "summary")
    published = _field(item, "date_published")
    updated = _field(item, "date_modified")
    try:
        time = tuple(datetime.fromisoformat(published or updated or "").astimezone(UTC).timetuple())
    except (ValueError, OverflowError):
        time = ()
    return Item(
        guid=_field(item, "id"),
        link=_field(item, "url") or _field(item, "external_url"),
        title=Text(_field(item, "title")),
        summary=Text(plain) if plain else Text(_field(item, "content_html"), is_html=True),
        author=Text(_json_author(item) or _json_author(feed)),
        published=published,
        updated=updated,
        time=time,
    )


def _json_author(owner: dict[str, Any]) -> str | None:
    """Version 1.1 has a list of `authors` where version 1 has one `author`."""
    authors = owner.get("authors")
    return _field(authors[0] if isinstance(authors, list) and authors else owner.get("author"), "name")


def _field(owner: Any, name: str) -> str | None:
    value = owner.get(name) if isinstance(owner, dict) else None
    return str(value) if isinstance(value, str | int | float) else None
