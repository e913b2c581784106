"""Reads the token of GitHub's command-line tool, `gh`."""

import os
import re
from dataclasses import replace
from urllib.parse import urlsplit

from sensorium.model.errors import SensoriumError
from sensorium.system.children.environment import child_environment
from sensorium.system.children.outcome import show_status
from sensorium.system.children.process import run_child
from sensorium.system.execution import ExecutionContext

ADVICE = (
    "run `gh auth login`, or name a stored secret in `token`. If gh is logged in through GH_TOKEN or "
    "GH_CONFIG_DIR, which the runtime may lack, store one: `gh auth token | sensorium secret set NAME`"
)


async def gh_token(api: str, context: ExecutionContext, timeout: float) -> str:
    """The token that `gh` has for the API's host. Naming the host makes it give that host's or none."""
    host = urlsplit(api).netloc
    variables = ["GH_CONFIG_DIR"]
    if re.fullmatch(r"api\.(github\.com|[\w-]+\.ghe\.com)", host):
        host = host.removeprefix("api.")
        variables += ["GH_TOKEN", "GITHUB_TOKEN"]
    elif os.environ.get("GH_HOST") == host:  # Else `gh` would give an Enterprise token for any host.
        variables += ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"]
    login = {name: os.environ[name] for name in variables if name in os.environ}
    done = await run_child(
        ["gh", "auth", "token", "--hostname", host],
        cwd=context.folder,
        # The login is in the user's home. The sensor's reach declares that no sandbox covers this.
        env=child_environment(replace(context, sandbox=None), login),
        timeout=timeout,
    )
    if done.ok and (token := re.fullmatch(rb"[!-~]+", done.stdout.strip())):
        return token[0].decode()
    raise SensoriumError(
        f"`gh` has no token for {host} ({done.problem or show_status(done.status)}); {ADVICE}"
    )
