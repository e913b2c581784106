"""`sensorium triggers`: the log of lifecycle events that matched a rule."""

import json
import time
from contextlib import suppress

import click

from sensorium.api.reporting import triggers as trigger_log
from sensorium.cli.common import Parsed, warn
from sensorium.model.since import parse_since
from sensorium.system.paths import Home


@click.group()
def triggers() -> None:
    """Read the agent lifecycle events that matched a rule."""


@triggers.command()
@click.option("--follow", "-f", is_flag=True, help="Then print new records as they come.")
@click.option("--type", "types", multiple=True, metavar="A,B", help="Only these event types, or rules' `on`.")
@click.option(
    "--since",
    type=Parsed("when", lambda text: parse_since(text, time.time())),
    help="From this moment on: an age such as 2h, a date, a date-time or epoch milliseconds.",
)
@click.option("--json", is_flag=True, expose_value=False, help="Changes nothing: the output is JSON lines.")
def tail(follow: bool, types: tuple[str, ...], since: float | None) -> None:
    """Print the trigger log, oldest first, one JSON record a line."""
    names = [name for text in types for name in text.replace(",", " ").split()]
    with suppress(KeyboardInterrupt):
        for record in trigger_log.tail(Home.find(), types=names, since=since, follow=follow, warn=warn):
            click.echo(json.dumps(record, separators=(",", ":")))
