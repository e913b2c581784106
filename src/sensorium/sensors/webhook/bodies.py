"""Decoding a webhook request's body: JSON, a form, or text."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from email.message import Message
from email.parser import BytesParser
from email.policy import HTTP
from typing import Any
from urllib.parse import unquote_to_bytes

from sensorium.model.errors import BadInput
from sensorium.pipeline.pick.markup import decode
from sensorium.pipeline.storable import storable
from sensorium.sensors.webhook.authentication import Headers

MAX_FORM_FIELDS = 10_000

_FORM_START = re.compile(rb"[\w.%+\[\]-]+=")


def payload_of(headers: Headers, body: bytes) -> Any:
    """The JSON value, the form's fields, or the text. Raises `BadInput` if the body is malformed."""
    if headers.get("content-encoding", "").lower() in ("br", "deflate", "gzip", "zstd"):
        raise BadInput("the body is compressed; send it as it is")
    content_type = Message()
    content_type["content-type"] = headers.get("content-type", "")
    media_type = content_type.get_content_type()
    charset = content_type.get_content_charset()
    from_github = "x-github-event" in headers
    if media_type == "multipart/form-data":
        return _form(_multipart_fields(headers["content-type"], body))
    # `curl -d` labels every body as a form, even JSON and plain text.
    if (media_type == "application/x-www-form-urlencoded" or from_github) and _FORM_START.match(body):
        return _form(_urlencoded_fields(body, charset))
    return _json_or_text(decode(body, charset), must_be_json=from_github or "json" in media_type)


def text_at(payload: Any, *path: str) -> str:
    """The text at this path of nested objects, or nothing."""
    for name in path:
        payload = payload.get(name) if isinstance(payload, dict) else None
    return payload if isinstance(payload, str) else ""


def _json_or_text(text: str, must_be_json: bool) -> Any:
    try:
        return storable(json.loads(text))
    except (ValueError, RecursionError):
        if must_be_json and text:
            raise BadInput("the body is not valid JSON") from None
        return text


def _form(fields: Iterable[tuple[str, str]]) -> Any:
    values = defaultdict(list)
    for name, value in fields:
        values[name].append(value)
    form = {name: each[0] if len(each) == 1 else each for name, each in values.items()}
    if list(form) == ["payload"] and text_at(form, "payload").startswith("{"):  # As GitHub and Slack send.
        return _json_or_text(text_at(form, "payload"), must_be_json=True)
    return form


def _urlencoded_fields(body: bytes, charset: str | None) -> Iterable[tuple[str, str]]:
    _check_count(body.count(b"&"))
    for field in filter(None, body.strip().replace(b"+", b" ").split(b"&")):
        name, _, value = field.partition(b"=")
        yield decode(unquote_to_bytes(name), charset), decode(unquote_to_bytes(value), charset)


def _multipart_fields(content_type: str, body: bytes) -> Iterable[tuple[str, str]]:
    """An uploaded file is given by its name and size."""
    _check_count(body.count(b"\n--"))
    try:
        form = BytesParser(policy=HTTP).parsebytes(f"content-type: {content_type}\r\n\r\n".encode() + body)
    except RecursionError:
        raise BadInput("the form is nested too deeply") from None
    if not form.is_multipart():
        raise BadInput("the form is malformed")
    for part in form.iter_parts():
        name = str(part.get_param("name", "", header="content-disposition"))
        content = part.get_payload(decode=True)
        content = content if isinstance(content, bytes) else b""
        if file := part.get_filename():
            yield name, f"{file} ({len(content):,} bytes)"
        else:
            yield name, decode(content, part.get_content_charset())


def _check_count(fields: int) -> None:
    if fields > MAX_FORM_FIELDS:
        raise BadInput(f"a form may have {MAX_FORM_FIELDS:,} fields")
