"""`sensorium status`, `why` and `retry`."""

import time
from datetime import datetime

import click

from sensorium.api.context import AppContext
from sensorium.api.reporting import health
from sensorium.api.reporting.health import ConsumerStatus, SensorStatus
from sensorium.cli.common import counted, json_option, print_json, print_table, with_app
from sensorium.cli.runs import run_lines
from sensorium.model.durations import show_duration
from sensorium.model.text import one_line


@click.command()
@click.option("--all", "everywhere", is_flag=True, help="Show every project, not only this one.")
@json_option
@with_app
def status(app: AppContext, everywhere: bool, as_json: bool) -> None:
    """Show the health of each sensor and consumer.

    \b
    Examples:
      sensorium status
      sensorium status --all --json
    """
    found = health.status(app, everywhere=everywhere)
    if as_json:
        print_json(found)
        return
    totals = ", ".join(counted(found.totals[f"{noun}s"], noun) for noun in ("poll", "signal", "wake"))
    state = "up" if found.running else "up, but not working" if found.frozen else "not running"
    click.echo(f"The runtime is {state}. So far: {totals}.\n")
    in_project = {c.name for c in found.consumers if c.scope}

    def named(name: str, scope: str) -> str:
        return f"{name} ({scope})" if everywhere and scope else name

    def consumer(c: ConsumerStatus) -> str:
        return f"{c.name} (user)" if not c.scope and c.name in in_project else named(c.name, c.scope)

    def placed(node: str) -> list[str]:
        return [node or "-"] if found.nodes else []

    if found.nodes:
        print_table(
            ("node", "state", "last seen", "sensors", "deliveries"),
            [
                (
                    f"{n.name} (here)" if n.here else n.name,
                    "up" if n.up else "down",
                    _ago(n.seen),
                    len(n.sensors),
                    len(n.deliveries),
                )
                for n in found.nodes
            ],
        )
        click.echo()
    if found.sensors:
        print_table(
            ("sensor", *placed("node"), "kind", "every", "state", "last run", "runs", "failed", "latest"),
            [
                (
                    named(s.name, s.scope),
                    *placed(s.node),
                    s.kind,
                    s.interval and show_duration(s.interval),
                    s.state,
                    _ago(s.last_run),
                    s.runs,
                    _failed(s),
                    one_line(s.last_reading, 50),
                )
                for s in found.sensors
            ],
        )
    elif found.problems:
        click.echo("No sensor is in effect.")
    else:
        from sensorium.api.configuring.attend import first_step

        click.echo(f"There are no sensors yet. {first_step(app)}")
    if found.consumers:
        click.echo()
        print_table(
            (
                "consumer",
                *placed("node"),
                "role",
                "active",
                "pending",
                "inbox",
                "parked",
                "wakes this hour",
                "today",
            ),
            [
                (
                    consumer(c),
                    *placed(c.node),
                    c.role,
                    "yes" if c.active else "no",
                    c.pending,
                    c.inbox,
                    c.parked,
                    c.used["hour"] + c.used["urgent"],
                    c.used["day"],
                )
                for c in found.consumers
            ],
        )
    remarks = [
        f"{s.name}{f' on {s.node}' if s.remote and s.node else ''}: {remark}"
        for s in found.sensors
        for remark in _remarks(s)
    ]
    remarks += [f"{consumer(c)}: {c.trouble or c.held}" for c in found.consumers if c.trouble or c.held]
    remarks += [
        f"{c.name}: cannot be woken now; it gets signals during its turns"
        for c in found.consumers
        if not c.wakeable
    ]
    remarks += [
        f"{c.name}: `sensorium retry {c.name}` tries what is parked again"
        for c in found.consumers
        if c.parked
    ]
    if remarks := remarks + found.problems:
        click.echo("\n" + "\n".join(one_line(remark, 500) for remark in remarks))


@click.command()
@click.argument("name")
@click.option(
    "--last", type=click.IntRange(1, 100), default=10, show_default=True, help="How many runs to show."
)
@json_option
@with_app
def why(app: AppContext, name: str, last: int, as_json: bool) -> None:
    """Show a sensor's recent readings, and why each did or did not wake anyone.

    A run that looked just like the one before it is counted, but not shown again. For a delivery it shows
    the recent runs, with their signals and what they printed.

    \b
    Examples:
      sensorium why errors
      sensorium why oncall
    """
    from sensorium.api.reporting import explanations
    from sensorium.api.reporting.deliveries import delivery_history
    from sensorium.cli.deliveries import history_lines

    is_sensor = any(each == name for _, each in app.plan().sensors)
    if not is_sensor and (history := delivery_history(app, name, last)):
        print_json(history) if as_json else click.echo("\n".join(history_lines(name, history)))
        return
    found = explanations.why(app, name, last)
    if as_json:
        print_json(found)
        return
    if sensor := found.sensor:
        click.echo(
            f"{name} is {sensor.state}: {counted(sensor.runs, 'run')}, the last {_ago(sensor.last_run)}"
        )
        for remark in _remarks(sensor):
            click.echo(one_line(remark, 500))
    for reason, drops in found.dropped.items():
        click.echo(f"{'filtered':<12} {drops['count']:,} for {reason}, last {_ago(drops['time'])}")
        for sample in drops["samples"]:
            click.echo(f"{'':<12} {one_line(sample, 300)}")
    if not (found.runs or found.dropped):
        click.echo("It has had nothing to report.")
    signal_outcomes = {outcome.signal.sequence: outcome for outcome in found.signals}
    for run in found.runs:
        click.echo(f"\n{datetime.fromtimestamp(run.time):%Y-%m-%d %H:%M:%S}")
        for line in run_lines(run):
            click.echo(f"  {line}")
        for outcome in filter(None, map(signal_outcomes.get, run.signals)):
            signal = outcome.signal
            click.echo(f"  {f'signal {signal.sequence}':<12} {signal.attention}: {signal.summary}")
            for line in [f"{who}: {what}" for who, what in outcome.consumers.items()] or [outcome.remark]:
                click.echo(f"  {'':<12} {one_line(line, 300)}")


@click.command()
@click.argument("name", required=False)
@click.argument("sequences", nargs=-1, type=click.IntRange(1, 2**63 - 1), metavar="[N]...")
@with_app
def retry(app: AppContext, name: str | None, sequences: tuple[int, ...]) -> None:
    """Try parked signals again: of every delivery, of one, or only those numbered.

    \b
    Examples:
      sensorium retry
      sensorium retry oncall 42
    """
    from sensorium.api import deliveries
    from sensorium.daemon.lifetime import start_runtime

    if count := deliveries.retry(app, name, sequences):
        start_runtime(app.home)
        click.echo(f"{counted(count, 'parked signal')} will be tried again")
    else:
        click.echo("0 parked signals; a delivery that was waiting to try again does so now")


def _ago(moment: float | None) -> str:
    return "never" if moment is None else f"{show_duration(round(max(time.time() - moment, 0)))} ago"


def _failed(sensor: SensorStatus) -> str:
    return f"{sensor.failures} ({sensor.failure_rate:.0%})" if sensor.failures else "0"


def _remarks(sensor: SensorStatus) -> list[str]:
    remarks = [sensor.waiting] if sensor.waiting else []
    if sensor.muted_until:
        remarks.append(f"muted until {health.show_time(sensor.muted_until, time.time())}")
    if sensor.hidden_by:
        remarks.append(f"wakes nobody while {sensor.hidden_by}, which it depends on, is true")
    if sensor.paused_until:
        remarks.append(f"resumes in {show_duration(round(sensor.paused_until - time.time()))}")
    if sensor.last_error:
        remarks.append(f"last error, {_ago(sensor.last_error_time)}: {sensor.last_error}")
    if sensor.quiet_exits:
        remarks.append(
            f"{sensor.quiet_exits:,} runs ended with status 1 and nothing on stderr, which counts as quiet"
        )
    if sensor.duplicates:
        remarks.append(f"{sensor.duplicates:,} facts were dropped, as their ids had been sent before")
    return remarks
