"""The journal's stored format, and the steps that bring an older journal up to it.

A step is a module of this package, named `vFORMAT_SUBJECT.py`, with a function `apply(migration)`. The steps
of one format run in the order of their names. All that a journal lacks run in one
transaction, on SQLite and PostgreSQL alike. A new journal is made by running every step.

A released step never changes. So a step spells out the names and shapes that it reads and writes, and does
not import them from code that may move on.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sensorium.journal.database import Database, Row, marks
from sensorium.model.errors import SensoriumError

FORMAT = 3
FORMAT_QUERY = "SELECT value FROM counters WHERE name = 'version'"

_PAGE = 500


class NewerFormat(SensoriumError):
    """A later release has upgraded the journal, so this one must not use it."""


@dataclass(frozen=True)
class Migration:
    """What a step works with: the database, and the words in which the two stores' SQL differs."""

    database: Database
    integer: str
    """The type of a 64-bit integer."""
    clustered: str
    """Follows `CREATE TABLE (…)` to keep a narrow table in the order of its key."""

    def run(self, *statements: str) -> None:
        """Execute statements that take no parameters."""
        for statement in statements:
            self.database.execute(statement)

    def rows(self, table: str, key: Sequence[str], columns: Sequence[str]) -> Iterator[Row]:
        """Each row's `key` and then its `columns`, in the order of the key, read a page at a time."""
        order = ", ".join(key)
        after: Row = ()
        while True:
            where = f"({order}) > ({marks(after)})" if after else "1 = 1"
            query = f"SELECT {', '.join([*key, *columns])} FROM {table} WHERE {where} ORDER BY {order}"
            page = self.database.execute(f"{query} LIMIT {_PAGE}", after)
            yield from page
            if len(page) < _PAGE:
                return
            after = page[-1][: len(key)]

    def rewrite_json(self, table: str, key: Sequence[str], column: str, change: Callable[[Any], Any]) -> None:
        """Replace the JSON document in `column` of each row by what `change` returns for it."""
        update = f"UPDATE {table} SET {column} = ? WHERE {' AND '.join(f'{name} = ?' for name in key)}"
        for *identity, text in self.rows(table, key, [column]):
            if text and (changed := json.dumps(change(json.loads(text)), separators=(",", ":"))) != text:
                self.database.execute(update, (changed, *identity))


def stored_format(database: Database) -> int:
    """The format of a journal that has its tables. One from a newer release is refused untouched."""
    return check_format(database, database.execute(FORMAT_QUERY)[0][0])


def check_format(database: Database, found: int) -> int:
    if found > FORMAT:
        raise NewerFormat(
            f"{database.name} has format {found}, and this Sensorium reads up to {FORMAT}; "
            "it was left as it is",
            fix="upgrade Sensorium, or restart this process if that has been done",
        )
    return found


def migrate(migration: Migration, stored: int) -> None:
    """Bring a journal from the format `stored`, which is 0 for an empty database, up to `FORMAT`."""
    import importlib
    import pkgutil

    names = sorted(module.name for module in pkgutil.iter_modules(__path__))
    with migration.database.transaction():
        for number in range(stored + 1, FORMAT + 1):
            for name in (name for name in names if name.startswith(f"v{number}_")):
                importlib.import_module(f"{__name__}.{name}").apply(migration)
        migration.database.execute("UPDATE counters SET value = ? WHERE name = 'version'", (FORMAT,))
