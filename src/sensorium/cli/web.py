"""`sensorium web`."""

import asyncio
import os
import re
import secrets

import click

from sensorium.api.context import AppContext
from sensorium.cli.common import warn, with_app
from sensorium.model.errors import BadInput

_TOKEN_VARIABLE = "SENSORIUM_WEB_TOKEN"


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The port. By default, any free one.")
@with_app
def web(app: AppContext, port: int) -> None:
    """Serve the Sensors page on this machine, and print its address.

    The address holds a token that is new each time, unless SENSORIUM_WEB_TOKEN gives one.

    \b
    Examples:
      sensorium web
      sensorium web --port 8790
    """
    from sensorium.cli.in_process import run_until_stopped
    from sensorium.daemon.lifetime import is_up
    from sensorium.system.serving import bind, serving
    from sensorium.web.access import HOST
    from sensorium.web.app import make_app
    from sensorium.web.views.sensors import start_watching

    token = os.environ.pop(_TOKEN_VARIABLE, "").strip() or secrets.token_urlsafe(32)
    if not re.fullmatch(r"[A-Za-z0-9_-]{20,200}", token):
        raise BadInput(f"{_TOKEN_VARIABLE} must be 20 to 200 letters, digits, - and _")
    with bind(HOST, port) as listener, AppContext(app.home, app.project) as global_app:
        port = listener.getsockname()[1]
        if app.project and app.project.explicit_config and is_up(app.home):
            warn("sensorium: a runtime is up already, and runs only the configs that it was started with")
        start_watching(app)
        for each in (app, global_app):  # Open these now, or two request threads could each open one.
            _ = each.journal, each.loader

        async def serve() -> None:
            async with serving(make_app(app, global_app, token, port), listener):
                click.echo(f"http://{HOST}:{port}/?token={token}")
                warn("Whoever has this address can run code as you. Ctrl-C ends the page; sensors run on.")
                await asyncio.Event().wait()

        run_until_stopped(serve())
