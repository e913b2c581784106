"""Opens the journal that a home or a `store` setting names."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from sensorium.config.store import check_node, store_settings
from sensorium.journal import Journal
from sensorium.journal.sqlite import Sqlite
from sensorium.model.errors import BadInput, SensoriumError
from sensorium.system.paths import Home, file_name, run_dir_of

if TYPE_CHECKING:
    from sensorium.journal.postgres.server import Server


def open_journal(home: Home) -> Journal:
    home.private()
    settings = store_settings(home)
    if settings.url:
        return _open_shared(_server(settings.url), home.run_dir, settings.node)
    return open_store(home.journal_file, home.run_dir)


def open_store(store: str | Path | None, scratch: Path, node: str | None = None) -> Journal:
    """Open a journal file, a PostgreSQL URL, or a journal in memory, whose locks go into `scratch`."""
    if store is None:
        return Journal(Sqlite(None), scratch)
    if isinstance(store, str) and "://" in store:
        if not store.startswith(("postgresql://", "postgres://")):
            raise BadInput("store: must be the path of a file, or a URL that starts with postgresql://")
        try:
            node = os.uname().nodename if node is None else check_node(node)
        except BadInput as error:
            raise BadInput(f"node: {error}") from None
        server = _server(store)
        return _open_shared(server, Home.find().private("nodes", file_name(server.address, node)), node)
    if (file := Path(store).expanduser().absolute()).is_dir():
        raise BadInput(f"store: {file} is a folder", fix="name a file, such as agent.db")
    return Journal(Sqlite(file), run_dir_of(file))


def _server(url: str) -> "Server":
    try:
        from sensorium.journal.postgres.server import Server
    except ImportError as error:
        raise SensoriumError(
            "store: PostgreSQL needs psycopg; run `pip install 'psycopg[binary]'` where Sensorium is"
        ) from error
    return Server(url)


def _open_shared(server: "Server", run_dir: Path, node: str) -> Journal:
    from sensorium.journal.postgres.database import Postgres

    return Journal(Postgres(server), run_dir, node, server.lease)
