"""Runs a released Sensorium in a scratch folder, and saves what it leaves there as a fixture.

A fixture is a SQL dump of the journal and the files beside it, with placeholders for paths and addresses.
"""

import json
import os
import sqlite3
import subprocess
import sys
import zlib
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.postgres import programs
from tests.upgrade.fixtures import DIGEST, FIXTURES, GZIP, PROJECT_FILE, ROOT, SPOOL_FILES, project_file_name

NOTE_DIGESTS = """
import hashlib, json, pathlib

def noting(data=b"", *, plain=hashlib.blake2b, **options):
    result = plain(data, **options)
    with pathlib.Path(__file__).with_name("digests.jsonl").open("a") as file:
        file.write(json.dumps([result.hexdigest(), data.decode()]) + "\\n")
    return result

hashlib.blake2b = noting
"""


@contextmanager
def scratch(released_source):
    """An empty folder, and the environment in which the release works there."""
    with TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        (site := root / "site").mkdir()
        (site / "sitecustomize.py").write_text(NOTE_DIGESTS)
        env = {"PATH": os.defpath, "HOME": str(root / "user"), "SENSORIUM_HOME": str(root / "home")}
        path = f"{os.path.abspath(released_source)}:{site}"
        yield root, env | {"PYTHONPATH": path, "PYTHONPYCACHEPREFIX": str(site / "cache")}


def write_files(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(mode=0o700, exist_ok=True)
        (root / path).write_text(text)


def run_python(root, env, *words, stdin="", status=0):
    """Run Python with the release in the project's folder, and return what it printed."""
    argv = [sys.executable, "-P", *words]
    done = subprocess.run(argv, cwd=root / "project", env=env, input=stdin, text=True, capture_output=True)
    assert done.returncode == status, done.stderr
    return done.stdout


def dump_sqlite(file):
    with closing(sqlite3.connect(file)) as database:
        return "".join(f"{line}\n" for line in database.iterdump())


def dump_postgresql(url):
    argv = [programs() / "pg_dump", "--inserts", "--no-owner", "--schema", "sensorium", url]
    lines = subprocess.run(argv, check=True, text=True, capture_output=True).stdout.splitlines()
    return "".join(f"{line}\n" for line in lines if line and not line.startswith(("--", "SET ", "\\")))


def snapshot(root):
    """The text of each file by its path, apart from the database, locks and logs."""
    left_out = ("*.db*", "*.db-run/*", "*.db-run/*/*", "*.lock", "runtime.log")
    files = {
        file: file.read_text()
        for file in sorted(root.rglob("*"))
        if file.is_file() and not file.is_relative_to(root / "site") and not any(map(file.match, left_out))
    }
    for file in root.glob(SPOOL_FILES):
        files[file] = zlib.decompressobj(GZIP).decompress(file.read_bytes()).decode()
    return {str(file.relative_to(root)): text for file, text in files.items()}


def save(root, name, dump, files, facts, placeholders=None):
    """Write a fixture. `placeholders` says which texts, besides paths, differ on another machine."""
    placeholders = {PROJECT_FILE: project_file_name(root), ROOT: str(root)} | (placeholders or {})

    def portable(text):
        for placeholder, value in placeholders.items():
            text = text.replace(value, placeholder)
        return text

    digested = dict(map(json.loads, (root / "site/digests.jsonl").read_text().splitlines()))
    used = DIGEST.findall(dump + json.dumps(files))
    for digest in used:
        used += DIGEST.findall(digested.get(digest, ""))
    digests = {digest: digested[digest] for digest in used if digest in digested}
    folder = FIXTURES / name
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "journal.sql").write_text(portable(dump))
    state = json.dumps({**facts, "files": files, "digests": digests}, indent=1)
    (folder / "state.json").write_text(portable(state) + "\n")
