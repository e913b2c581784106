"""`sensorium daemon install` and `uninstall`."""

from collections.abc import Iterable

import click

from sensorium.system.paths import Home

_dry_run = click.option("--dry-run", is_flag=True, help="Print what would happen, and change nothing.")


@click.command()
@_dry_run
def install(dry_run: bool) -> None:
    """Run the runtime as a user service that starts at login. It needs no root."""
    from sensorium.api import service

    work = service.install(Home.find(), dry_run=dry_run)
    if dry_run:
        click.echo(f"Would write {work.service.file}:\n\n{work.definition}")
        _print_commands(work.commands)
        return
    click.echo(f"Installed and started {work.service.file}\nIts output: {work.service.logs}")
    for advice in work.service.advice():
        click.echo(advice)


@click.command()
@_dry_run
def uninstall(dry_run: bool) -> None:
    """Stop the user service and remove it. The config and the journal stay."""
    from sensorium.api import service

    work = service.uninstall(Home.find(), dry_run=dry_run)
    if work is None:
        click.echo("No service is installed.")
    elif dry_run:
        click.echo(f"Would remove {work.service.file}")
        _print_commands(work.commands)
    elif work.commands:
        click.echo(f"Stopped and removed {work.service.file}")
    else:
        click.echo(f"Removed {work.service.file}")
        click.echo("No service manager answered. If the runtime is up, end it with `sensorium daemon stop`.")


def _print_commands(commands: Iterable[str]) -> None:
    for command in commands:
        click.echo(f"Would run: {command}")
