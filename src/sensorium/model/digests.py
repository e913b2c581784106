"""Short hashes of JSON values."""

import hashlib
import json
from typing import Any


def digest(value: Any) -> str:
    """A short hash of a JSON value, to tell later whether it has changed."""
    # The round trip turns keys of mixed types into texts, which can be sorted.
    text = json.dumps(json.loads(json.dumps(value, default=str)), sort_keys=True)
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()
