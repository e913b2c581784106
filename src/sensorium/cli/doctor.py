"""`sensorium doctor`: the control layer's checks, joined with those of the agent hosts."""

import sys
from collections.abc import Iterator

import click

from sensorium.api.context import AppContext
from sensorium.api.reporting.doctor import Finding, examine
from sensorium.cli.common import json_option, print_json, with_app
from sensorium.model.text import one_line
from sensorium.system.paths import Home

_COLOURS = {"ok": "green", "warning": "yellow", "fault": "red"}


@click.command()
@json_option
@with_app
def doctor(app: AppContext, as_json: bool) -> None:
    """Check the installation, the config, the hosts and what each sensor needs.

    Each finding says how to fix it. The exit status is 1 if there is a fault.

    \b
    Example:
      sensorium doctor
    """
    findings = [*examine(app), *_hosts(app.home), *_windows(app.home)]
    if as_json:
        print_json(findings)
    else:
        for finding in findings:
            level = click.style(f"{finding.level:8}", fg=_COLOURS[finding.level])
            click.echo(f"{level}{finding.check}: {one_line(finding.text, 1000)}")
            if finding.mend:
                click.echo(f"{'':8}fix: {one_line(finding.mend, 1000)}")
    sys.exit(1 if any(finding.level == "fault" for finding in findings) else 0)


def _hosts(home: Home) -> Iterator[Finding]:
    from sensorium.hosts.registry import HOSTS

    for name, host in HOSTS.items():
        checkup = host.check(home)
        check = f"host {name}"
        install = f"`sensorium install {name}`"
        for fault in checkup.faults:
            cause, _, fix = fault.rpartition("; ")
            yield Finding(check, "fault", cause or fault, fix if cause else f"fix that, and run {install}")
        if not checkup.faults:
            yield Finding(
                check, "ok", "connected" if checkup.wired else f"not connected; {install} connects it"
            )


def _windows(home: Home) -> Iterator[Finding]:
    from sensorium.consumers.presence import present
    from sensorium.hosts.registry import HOSTS

    for each in present(home.run_dir):
        if not each.wakeable and (host := HOSTS.get(each.host)) and host.wake_remedy:
            text = (
                f"this {host.title} window in {each.scope} cannot be woken, and is told only at its next turn"
            )
            yield Finding(f"conversation {each.name}", "warning", text, host.wake_remedy)
