"""Authenticates a webhook request, by the secret as a token or by a signature made with the secret."""

import base64
import hashlib
import hmac
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from urllib.parse import unquote_to_bytes

MAX_AGE_SECONDS = 300

Headers = Mapping[str, str]
"""A request's headers by their names in lower case, with values decoded as Latin-1."""


def has_token(headers: Headers, query: bytes, secret: str) -> bool:
    """Whether the secret is the bearer token, the Basic password, GitLab's token or the `access_token`."""
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    tokens = [headers.get("x-gitlab-token", "").encode("latin-1")]
    if scheme.lower() == "bearer":
        tokens.append(credentials.strip().encode("latin-1"))
    elif scheme.lower() == "basic":
        with suppress(ValueError):
            tokens.append(base64.b64decode(credentials).partition(b":")[2])
    for name, _, value in (parameter.partition(b"=") for parameter in query.split(b"&")):
        if name == b"access_token":
            # A `+` is a space to a form encoder, and itself to a person who pastes a token into a URL.
            tokens += [unquote_to_bytes(value), unquote_to_bytes(value.replace(b"+", b" "))]
    return any(hmac.compare_digest(token, secret.encode()) for token in tokens)


def claims_signature(headers: Headers) -> bool:
    return any(name in headers for name in _SCHEMES)


def is_signed(headers: Headers, body: bytes, secret: str) -> bool:
    return any(verify(headers, body, secret) for name, verify in _SCHEMES.items() if name in headers)


def _standard_webhooks(headers: Headers, body: bytes, secret: str) -> bool:
    from standardwebhooks import Webhook, WebhookVerificationError

    # The standard's secrets are base64. Senders differ in whether they decode a user-chosen secret.
    keys = [secret.encode()]
    with suppress(ValueError):
        text = secret.removeprefix("whsec_")
        keys.append(base64.b64decode(text + "=" * (-len(text) % 4), validate=True))
    for key in filter(None, keys):
        with suppress(WebhookVerificationError, ValueError):
            Webhook(key).verify(body, dict(headers), json_parse=False)
            return True
    return False


def _github(headers: Headers, body: bytes, secret: str) -> bool:
    return _same(headers["x-hub-signature-256"], "sha256=" + _signature(secret, "", body))


def _stripe(headers: Headers, body: bytes, secret: str) -> bool:
    """Check Stripe's signature. While a secret is being replaced, the header has a `v1` for each."""
    fields = [field.strip().partition("=") for field in headers["stripe-signature"].split(",")]
    sent = next((value for name, _, value in fields if name == "t"), "")
    wanted = _signature(secret, f"{sent}.", body)
    return _is_recent(sent) and any(_same(value, wanted) for name, _, value in fields if name == "v1")


def _slack(headers: Headers, body: bytes, secret: str) -> bool:
    sent = headers.get("x-slack-request-timestamp", "")
    wanted = "v0=" + _signature(secret, f"v0:{sent}:", body)
    return _is_recent(sent) and _same(headers["x-slack-signature"], wanted)


def _sentry(headers: Headers, body: bytes, secret: str) -> bool:
    return _same(headers["sentry-hook-signature"], _signature(secret, "", body))


def _grafana(headers: Headers, body: bytes, secret: str) -> bool:
    """Check Grafana's signature. Its timestamp is optional, in a header that the user names."""
    names = (name for name in headers if name.startswith("x-grafana") and name.endswith("timestamp"))
    sent = headers.get(next(names, ""), "")
    wanted = _signature(secret, sent and f"{sent}:", body)
    return (not sent or _is_recent(sent)) and _same(headers["x-grafana-alerting-signature"], wanted)


_SCHEMES: dict[str, Callable[[Headers, bytes, str], bool]] = {
    "webhook-signature": _standard_webhooks,
    "x-hub-signature-256": _github,
    "stripe-signature": _stripe,
    "x-slack-signature": _slack,
    "sentry-hook-signature": _sentry,
    "x-grafana-alerting-signature": _grafana,
}


def _signature(secret: str, prefix: str, body: bytes) -> str:
    signature = hmac.new(secret.encode(), prefix.encode(), hashlib.sha256)
    signature.update(body)
    return signature.hexdigest()


def _same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(), wanted.encode())


def _is_recent(seconds: str) -> bool:
    return seconds.isdecimal() and abs(time.time() - float(seconds)) <= MAX_AGE_SECONDS
