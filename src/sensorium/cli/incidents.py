"""`sensorium incidents`, `mute` and `unmute`."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from sensorium.api import muting
from sensorium.api.context import AppContext
from sensorium.api.reporting.health import show_time
from sensorium.cli.common import DURATION, json_option, print_json, with_app
from sensorium.incidents.rules.wording import attempt_line
from sensorium.model.durations import show_duration
from sensorium.model.text import one_line

if TYPE_CHECKING:
    from sensorium.api.reporting.incidents import IncidentStatus

_ATTEMPTS_SHOWN = 5


@click.command()
@click.option("--all", "everything", is_flag=True, help="Show resolved ones too, and those of every project.")
@json_option
@with_app
def incidents(app: AppContext, everything: bool, as_json: bool) -> None:
    """Show what is unresolved: since when, who was told, what they answered and what comes next.

    \b
    Examples:
      sensorium incidents
      sensorium incidents --all --json
    """
    from sensorium.api.reporting import incidents as report

    found = report.incidents(app, resolved_too=everything, everywhere=everything)
    if as_json:
        print_json(found)
        return
    now = time.time()
    blocks = ["\n".join(_lines(each, app.scope, now)) for each in found.incidents if not each.cause]
    for cause in dict.fromkeys(each.cause for each in found.incidents if each.cause):
        hidden = (f"  {_title(each, app.scope, 160)}" for each in found.incidents if each.cause == cause)
        blocks.append("\n".join([f"Counted under {cause}:", *hidden]))
    if found.more:
        blocks.append(f"{found.more:,} more are not listed.")
    click.echo(
        "\n\n".join(blocks) or ("There has been no incident." if everything else "Nothing is unresolved.")
    )


def _title(incident: "IncidentStatus", scope: str, limit: int) -> str:
    places = [incident.node, incident.scope if incident.scope != scope else ""]
    where = "".join(f" ({place})" for place in places if place)
    return f"{incident.id}  " + one_line(f"{incident.sensor}{where}: {incident.summary}", limit)


def _lines(incident: "IncidentStatus", scope: str, now: float) -> Iterator[str]:
    yield _title(incident, scope, 600)
    state = str(incident.state)
    if moment := incident.muted_until or incident.ended:
        state += f" {'at' if incident.ended else 'until'} {show_time(moment, now)}"
    rows = [("since", f"{show_time(incident.since, now)}; {state}")]
    if incident.counted:
        rows.append(
            ("counted", ", ".join(f"{count:,} of {name}" for name, count in incident.counted.items()))
        )
    rows += [
        ("told", f"{show_time(each.time, now)} {attempt_line(each)}")
        for each in incident.told[-_ATTEMPTS_SHOWN:]
    ]
    rows += [("next", f"{name}: {text}") for name, text in incident.next.items()]
    yield from (f"  {label:<8} {one_line(text, 600)}" for label, text in rows)


@click.command()
@click.argument("names", nargs=-1, required=True, metavar="NAME...")
@click.option("--for", "seconds", type=DURATION, required=True, help="How long, such as 30m.")
@with_app
def mute(app: AppContext, names: tuple[str, ...], seconds: float) -> None:
    """Keep sensors from waking anyone for a while. At the end, what is still true wakes once.

    The sensors run on, and their signals are stored. A name may be a glob.

    \b
    Examples:
      sensorium mute api errors --for 30m
      sensorium mute 'db-*' --for 2h
    """
    click.echo(f"muted {', '.join(muting.mute(app, names, seconds))} for {show_duration(seconds)}")


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@with_app
def unmute(app: AppContext, names: tuple[str, ...]) -> None:
    """End a mute now: of these sensors, or of all.

    \b
    Example:
      sensorium unmute api
    """
    unmuted = muting.unmute(app, names)
    click.echo(f"unmuted {', '.join(unmuted)}" if unmuted else "none of them was muted")
