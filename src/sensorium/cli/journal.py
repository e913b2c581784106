"""`sensorium journal`."""

import click

from sensorium.api.context import AppContext
from sensorium.cli.common import with_app


@click.group()
def journal() -> None:
    """Move the journal from SQLite to PostgreSQL.

    \b
    Example:
      sensorium journal move
    """


@journal.command()
@with_app
def move(app: AppContext) -> None:
    """Move this machine's SQLite journal into the database that `store` names.

    Signals, sensors' state and consumers' positions go over in one transaction. A runtime that is up is
    stopped for it and started again. The old file is kept under another name.

    \b
    Example:
      sensorium journal move
    """
    from sensorium.api import journal as journals

    moved, kept = journals.move(app)
    if moved is None:
        click.echo("This journal had been moved already.")
    else:
        counts = f"signals: {moved.signals:,}, sensors: {moved.sensors:,}, consumers: {moved.consumers:,}"
        click.echo(f"Moved as node {app.journal.node} ({counts}).")
        if moved.shift:
            click.echo(f"The database had signals already, so each number has grown by {moved.shift:,}.")
        if moved.superseded:
            click.echo(f"These keep the state that they had in the database: {', '.join(moved.superseded)}")
    click.echo(f"The old file is now {kept}")
