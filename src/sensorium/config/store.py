"""Which journal the user config asks for. Quick commands call this, so it imports as little as it can.

The state folder remembers a PostgreSQL URL, and only `store: sqlite` forgets it. A typo in the config
therefore cannot send signals to a local journal that nobody reads.
"""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote

from sensorium.config.secrets import Secrets
from sensorium.config.text import MAX_FILE_BYTES, Unreadable, read_text
from sensorium.model.errors import BadInput, SensoriumError
from sensorium.system.files import read_regular, write_whole
from sensorium.system.paths import Home

SQLITE = "sqlite"

_SECRET = re.compile(r"\$\{(\w+)\}")
_SCHEME = re.compile(r"postgres(?:ql)?://")
_OUR_KEY = re.compile(r"""(?:^|[{,])[ \t"']*(?:store|node)["' ]*:""", re.MULTILINE)
# What a broken or misspelt file looks like when it was meant to name a database.
_DATABASE = re.compile(
    r"""^store\b(?![:"' ]*sqlite)|(?:^|[{,])[ \t"']*st[ore]{2,4}[:= "']+(?:postgres(?:ql)?://|\$\{)""",
    re.MULTILINE | re.IGNORECASE,
)


@dataclass(frozen=True)
class StoreSettings:
    """Where the journal is, and this machine's name in it."""

    url: str | None
    """The PostgreSQL URL, or None for SQLite in the state folder."""
    node: str


def check_store(value: object) -> str:
    if isinstance(value, str) and (value == SQLITE or _SCHEME.match(value) or _SECRET.fullmatch(value)):
        return value
    raise BadInput("must be `sqlite` or a URL that starts with postgresql://")


def check_node(value: object) -> str:
    if type(value) in (str, int) and re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}", str(value)):
        return str(value)
    raise BadInput("must be up to 64 letters, digits, dots, - and _")


def store_settings(home: Home) -> StoreSettings:
    """Read the `store` settings. If PostgreSQL may be meant, raise rather than guess SQLite."""
    memory = home.state / "config" / "store.json"
    try:
        remembered: dict[str, str] = json.loads(read_regular(memory, 2**20) or "{}")
    except ValueError:
        raise SensoriumError(f"{memory} is damaged", fix="delete it, and check `store`") from None
    try:
        written = _written(home, read_text(home.config_file)[0] or "")
    except Unreadable:
        if not remembered and _may_name_a_database(home):
            raise
        written = remembered
    if remembered and "store" not in written:
        raise SensoriumError(
            f"{home.config_file}: store: is gone, but the journal is in PostgreSQL; "
            "put it back, or write `store: sqlite` to use a local journal"
        )
    store = written.get("store", SQLITE)
    # A host name can change, and a node's state is kept under its name.
    written = {"node": remembered.get("node") or os.uname().nodename} | written
    with suppress(OSError):  # A full disk must not keep anyone from the database.
        if store == SQLITE and remembered:
            memory.unlink()
        elif store != SQLITE and written != remembered:
            write_whole(home.private("config") / memory.name, json.dumps(written).encode())
    url = None if store == SQLITE else _filled(home, store)
    return StoreSettings(url, written["node"])


def _may_name_a_database(home: Home) -> bool:
    try:
        content = read_regular(home.config_file, MAX_FILE_BYTES) or b""
    except OSError:
        return True
    return bool(_DATABASE.search(content.decode(json.detect_encoding(content), errors="replace")))


def _written(home: Home, text: str) -> dict[str, str]:
    stray = _DATABASE.search(text)
    if not (stray or _OUR_KEY.search(text)):
        return {}
    from sensorium.config.document import parse

    document = parse(home.config_file, text)
    data = document.top()
    if stray and "store" not in data:
        line = text.count("\n", 0, stray.start()) + 1
        raise Unreadable(document.file, line, "write it as `store: URL`, not indented", "store")
    written = {}
    for key, check in (("store", check_store), ("node", check_node)):
        try:
            if any(keys == (key,) for keys, _ in document.repeats):
                raise BadInput("is given twice")
            if key in data:
                written[key] = check(data[key])
        except BadInput as error:
            raise Unreadable(document.file, document.line((key,)), str(error), key) from None
    return written


def _filled(home: Home, url: str) -> str:
    values = Secrets(home).values(_SECRET.findall(url))
    if not (whole := _SECRET.fullmatch(url)):
        return _SECRET.sub(lambda found: quote(values[found[1]], safe=""), url)
    if not _SCHEME.match(values[whole[1]]):
        raise SensoriumError(f"{home.config_file}: store: the secret {whole[1]} is no postgresql:// URL")
    return values[whole[1]]
