"""Installing the runtime as a service, and removing it."""

import os
import re
import shlex
import subprocess
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from sensorium.model.errors import SensoriumError
from sensorium.model.text import one_line
from sensorium.system.children.environment import runtime_path
from sensorium.system.files import write_whole
from sensorium.system.paths import Home, own_program
from sensorium.system.service import Call, Service, service_of

_INHERITED = re.compile(
    r"XDG_(?!RUNTIME_)\w+_(HOME|DIRS?)|LANG|LANGUAGE|LC_\w+|TZ|(?i:(https?|all|no)_proxy)"
    r"|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS|GIT_SSL_CAINFO",
    re.ASCII,
)
"""The environment variables that sensors inherit, except those that are valid for one login only."""

_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
_TIMEOUT = 120.0
"""A restart waits for the old runtime, to which systemd gives 90 seconds."""


@dataclass(frozen=True)
class ServiceChange:
    """What was done to the service, or under `dry_run` would be."""

    service: Service
    commands: list[str]
    definition: str = ""


def install(home: Home, *, dry_run: bool = False) -> ServiceChange:
    """Write the service's file, and start the service now and at every login. It is safe to repeat."""
    service = service_of(home)
    program = own_program()
    definition = service.definition(program, _environment(home, program))
    if not dry_run:
        if failure := _attempt(service.probe):
            raise SensoriumError(
                f"{failure}. Nothing was installed: the service needs {service.needs}. "
                "Have another supervisor run `sensorium daemon start --foreground` instead"
            )
        home.private()
        service.file.parent.mkdir(parents=True, exist_ok=True)
        write_whole(service.file, definition.encode())
        _run_all(service.load, f"{service.file} is written; see `{service.logs}`, and install again")
    return ServiceChange(service, _shown(service.load), definition)


def uninstall(home: Home, *, dry_run: bool = False) -> ServiceChange | None:
    """Stop the service and remove its file. Returns None if no service is installed."""
    service = service_of(home)
    if not service.file.exists():
        return None
    if dry_run:
        return ServiceChange(service, _shown(service.unload + service.forget))
    unload, forget = ((), ()) if _attempt(service.probe) else (service.unload, service.forget)
    _run_all(unload, f"{service.file} is still there")
    for path in (*service.links, service.file):
        path.unlink(missing_ok=True)
    _run_all(forget, f"{service.file} is removed")
    return ServiceChange(service, _shown(unload + forget))


def _environment(home: Home, program: Path) -> dict[str, str]:
    folders = [*runtime_path().split(os.pathsep), *_SYSTEM_PATH, str(program.parent)]
    env = {"PATH": os.pathsep.join(dict.fromkeys(filter(os.path.isabs, folders)))}
    if os.environ.get("SENSORIUM_HOME"):
        env["SENSORIUM_HOME"] = str(home.state)
    env |= {name: value for name, value in sorted(os.environ.items()) if value and _INHERITED.fullmatch(name)}
    for name, value in env.items():
        if re.search("[\ud800-\udfff]", value):
            raise SensoriumError(f"{name} is not UTF-8, which a service's file must be; change or unset it")
    return env


def _run_all(steps: Iterable[Call], otherwise: str) -> None:
    for step in steps:
        if (failure := _attempt(step)) and not step.may_fail:
            raise SensoriumError(f"{failure}. {otherwise}")


def _attempt(step: Call) -> str:
    """Make one call of the service manager. Return why it failed, or "" if it worked."""
    for attempt in range(step.tries):
        if attempt:
            time.sleep(1)
        try:
            done = subprocess.run(
                step.argv, input="", capture_output=True, text=True, errors="replace", timeout=_TIMEOUT
            )
        except FileNotFoundError:
            return f"there is no {step.argv[0]} on the PATH"
        except subprocess.TimeoutExpired:
            return f"`{shlex.join(step.argv)}` gave no answer"
        if done.returncode == 0:
            return ""
    cause = one_line(done.stderr, 500).rstrip(".") or f"status {done.returncode}"
    return f"`{shlex.join(step.argv)}` failed: {cause}"


def _shown(steps: Iterable[Call]) -> list[str]:
    return [shlex.join(step.argv) for step in steps]
