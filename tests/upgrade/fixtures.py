"""Puts back on disk, in any folder, what a release stored. The `record_*.py` modules made the fixtures.

Trust, approvals and fingerprints are digests that cover absolute paths. So a fixture has the text behind each
digest, and they are taken anew here as that release took them.
"""

import json
import os
import re
import sqlite3
import zlib
from contextlib import closing
from hashlib import blake2b, sha256
from pathlib import Path

from sensorium.config.secrets import Secrets
from sensorium.system.paths import Home
from tests.loopback import free_port

FIXTURES = Path(__file__).with_name("released")
ROOT = "<root>"
PROJECT_FILE = "<project file>"
"""In a fixture, these stand for its folder and for `project_file_name`."""
DIGEST = re.compile(r"\b[0-9a-f]{32}\b")

WEB = "<web server>"
MAIL = "<mail server>"
UIDVALIDITY = "<uidvalidity>,"
"""With its comma, since the number alone is also the start of a time."""
SPOOL_FILES = "home/journal.db-run/spool/*.gz"
GZIP = 16 + zlib.MAX_WBITS

# In a spool file the quotes of a state are escaped.
_LOG_POSITION = re.compile(r'("about\\?":\[\\?"([^"\\]+)\\?",0\],\\?"tail\\?":\{\\?"current\\?":\[)\d+')


def project_file_name(root):
    """The name under which the releases kept their records of the project."""
    scope = str(root / "project")
    readable = re.sub(r"[^A-Za-z0-9_-]+", "-", scope)[-40:].strip("-")
    return f"{readable}-{sha256(scope.encode()).hexdigest()[:12]}"


def restore(name, root, store, placeholders=None):
    """Write a fixture's files, load its dump into a SQLite file or a URL, and return what was noted of it.

    `name` is such as "0.2.0/sqlite". `placeholders` names the test's servers; without it they are down.
    """
    closed = f"127.0.0.1:{free_port()}"
    placeholders = placeholders or {WEB: closed, MAIL: closed, UIDVALIDITY: "1,"}
    placeholders = placeholders | {ROOT: str(root), PROJECT_FILE: project_file_name(root)}
    state = (FIXTURES / name / "state.json").read_text()
    digested = json.loads(state)["digests"]

    def digest(found):
        text = digested.get(found[0])
        return blake2b(moved(text).encode(), digest_size=16).hexdigest() if text else found[0]

    def moved(text):
        text = DIGEST.sub(digest, text)
        for placeholder, value in placeholders.items():
            text = text.replace(placeholder, value)
        return text

    def with_new_inodes(text):
        """A file cannot be given its old inode, so the journal is given the new one."""
        return _LOG_POSITION.sub(lambda found: f"{found[1]}{os.stat(found[2]).st_ino}", text)

    noted = json.loads(moved(state))
    for path, text in noted["files"].items():
        (root / path).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        (root / path).write_text(text)
    for file in root.glob(SPOOL_FILES):
        stream = zlib.compressobj(wbits=GZIP)  # Left unfinished, as the kill left it.
        lines = with_new_inodes(file.read_text()).encode()
        file.write_bytes(stream.compress(lines) + stream.flush(zlib.Z_SYNC_FLUSH))
    dump = with_new_inodes(moved((FIXTURES / name / "journal.sql").read_text()))
    if isinstance(store, Path):
        with closing(sqlite3.connect(store)) as database:
            database.executescript(dump)
    else:
        import psycopg

        with psycopg.connect(store) as database:
            database.execute(dump)
        Secrets(Home(*[root / "home"] * 3)).set("DATABASE", store)
    return noted
