"""What the commands share: their `AppContext`, the usual options, and printing."""

import json
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from itertools import zip_longest
from pathlib import Path
from typing import Any

import click

from sensorium.api.context import AppContext
from sensorium.model.durations import parse_duration
from sensorium.model.errors import BadInput
from sensorium.model.text import one_line
from sensorium.system.paths import Home, Project

_PIPE_WIDTH = 2000

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")


def with_app(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command the `AppContext` of this call as its first argument, and the `--config` option."""

    @click.option(
        "--config",
        "config_file",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="Use this file as the project's config, and trust it for this call.",
    )
    @wraps(command)
    def called(config_file: Path | None, **options: Any) -> Any:
        file = config_file or click.get_current_context().find_root().params.get("config")
        with AppContext(Home.find(), Project.of_file(file) if file else Project.find(Path.cwd())) as app:
            return command(app, **options)

    return called


class Parsed(click.ParamType[Any]):
    """An argument that one of our parsers reads."""

    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value)
        except BadInput as error:
            self.fail(str(error), param, ctx)


def _consumer_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.:@-]{0,63}", text):
        raise BadInput("a name is up to 64 letters, digits, dots, - and _")
    return text


DURATION = Parsed("duration", parse_duration)
NAME = Parsed("name", _consumer_name)


def warn(text: str) -> None:
    """Print a diagnostic to stderr, since a host may take any line of stdout for a wake."""
    click.echo(text, err=True)


def print_json(value: Any) -> None:
    """Print dataclasses and plain values as one line of JSON."""
    click.echo(json.dumps(value, default=_plain))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns, wrapped to fit the terminal."""
    titles = [heading.upper() for heading in headings]
    cells = [["" if cell is None else one_line(str(cell), 500) for cell in row] for row in rows]
    columns = list(zip_longest(titles, *cells, fillvalue=""))
    widths = [max(map(len, column)) for column in columns]
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else _PIPE_WIDTH
    if sum(widths) + 2 * len(widths) > room or not all("".join(column).isascii() for column in columns):
        _print_with_rich(titles, cells)
        return
    head, *body = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in (titles, *cells))
    click.echo("\n".join([click.style(head, bold=True), *body]))


def _print_with_rich(titles: Sequence[str], cells: Sequence[Sequence[str]]) -> None:
    """Rich wraps cells and handles wide characters. Importing it is slow, so plain tables avoid it."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="bold")
    for title in titles:
        table.add_column(title, overflow="fold")
    for row in cells:
        table.add_row(*map(Text, row))
    console = Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH)
    with console.capture() as captured:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


def _plain(item: Any) -> Any:
    if hasattr(item, "to_json"):
        return item.to_json()
    if hasattr(item, "__dataclass_fields__"):
        return {name: getattr(item, name) for name in item.__dataclass_fields__}
    return str(item)
