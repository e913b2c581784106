"""Runs Python scripts as forks of a warm interpreter (see `warm_server`).

Sensors share an interpreter when theirs would start alike: the same program and folder, and the same
variables of those that matter at its start. The other variables, secrets among them, go only to the fork.
"""

import asyncio
import json
import os
import re
import signal
import socket
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sensorium.system.children.process import CannotStart, Child
from sensorium.system.children.watchdog import WATCHDOG

_SERVER = str(Path(__file__).with_name("warm_server.py"))
_READ_AT_START = re.compile(
    r"(?:PATH|HOME|LANG|LANGUAGE|TZ|VIRTUAL_ENV)$|PYTHON|(?:LC|LD|OPENSSL|MALLOC|PYENV|ASDF|MISE|CONDA|UV)_"
)
_CHOOSE_A_PYTHON = (".python-version", ".tool-versions")

_interpreters: dict[object, "_Interpreter"] = {}


class WarmStart:
    """One sensor's handle on a shared warm interpreter."""

    def __init__(self) -> None:
        self._interpreter: _Interpreter | None = None

    async def child(self, argv: Sequence[str], *, cwd: Path, env: Mapping[str, str], timeout: float) -> Child:
        """A child for `argv`, which is Python and then a script. It is cold if none can be kept warm."""
        if sys.platform != "linux":  # The system libraries of macOS are not safe to use in a fork.
            return Child(argv, cwd=cwd, env=env)
        early = {name: value for name, value in env.items() if _READ_AT_START.match(name)}
        key = (asyncio.get_running_loop(), cwd, *argv[:-1], *early.items())
        interpreter = _interpreters.get(key)
        if not interpreter or interpreter.is_stale():
            interpreter = _interpreters[key] = _Interpreter(key, argv[:-1], cwd, early, timeout)
        if interpreter is not self._interpreter:
            interpreter.users += 1
            before, self._interpreter = self._interpreter, interpreter
            if before:
                await before.release()
        await interpreter.tried.wait()
        if not interpreter.ready:
            return Child(argv, cwd=cwd, env=env)
        late = {name: value for name, value in env.items() if name not in early}
        return _ForkedChild(interpreter.control, late, argv, cwd=cwd, env=env)

    async def close(self) -> None:
        interpreter, self._interpreter = self._interpreter, None
        if interpreter:
            await interpreter.release()


class _Interpreter:
    def __init__(
        self, key: object, argv: Sequence[str], cwd: Path, env: Mapping[str, str], timeout: float
    ) -> None:
        self.users = 0
        self.ready = False
        self.tried = asyncio.Event()
        self.control, theirs = socket.socketpair()
        self.control.setblocking(False)
        self._key = key
        self._depends_on = [cwd / name for name in _CHOOSE_A_PYTHON]
        self._depends_on += [cwd / folder / argv[0] for folder in os.get_exec_path(env)]
        self._stamps = self._stamp()
        command = [*argv, _SERVER, str(theirs.fileno()), *argv[1:]]
        child = Child(command, cwd=cwd, env=env, pass_fds=[theirs.fileno()])
        self._task = asyncio.create_task(self._keep(child, theirs, cwd, timeout))

    def is_stale(self) -> bool:
        """Has it died, or would a cold start now find another Python or other packages?"""
        return (self.ready and self._task.done()) or self._stamps != self._stamp()

    async def release(self) -> None:
        self.users -= 1
        if not self.users:
            if _interpreters.get(self._key) is self:
                del _interpreters[self._key]
            self.control.close()
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _keep(self, child: Child, theirs: socket.socket, cwd: Path, timeout: float) -> None:
        try:
            with theirs, suppress(CannotStart, TimeoutError):
                async with child:
                    theirs.close()
                    said = b""
                    async with asyncio.timeout(timeout):
                        while not said.endswith(b"]}\n") and (chunk := await child.read()):
                            said += chunk
                    if said.endswith(b"]}\n"):
                        paths = json.loads(said.splitlines()[-1])["depends on"]
                        self._depends_on += [cwd / path for path in paths]
                        self._stamps = self._stamp()
                        self.ready = True
                        self.tried.set()
                        while await child.read():
                            pass
        finally:
            self.tried.set()

    def _stamp(self) -> list[int]:
        return [os.stat(path).st_ctime_ns if os.access(path, os.F_OK) else 0 for path in self._depends_on]


class _ForkedChild(Child):
    """A forked child. It gets its script only once the watchdog knows it, so never runs unwatched."""

    def __init__(
        self,
        control: socket.socket,
        late: Mapping[str, str],
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
    ) -> None:
        super().__init__(argv, cwd=cwd, env=env)
        self._control = control
        self._request = json.dumps([argv[-1], late]).encode() + b"\n"
        self._line: socket.socket | None = None

    def _start(self, stdin: int, stdout: int, stderr: int) -> None:
        line, theirs = socket.socketpair()
        with theirs:
            try:
                socket.send_fds(self._control, [b"r"], [theirs.fileno(), stdout, stderr])
            except OSError:  # The interpreter has just died, or is far behind.
                line.close()
                super()._start(stdin, stdout, stderr)
                return
        self._line = line
        self._loop.add_reader(line.fileno(), self._hear, line)

    def _hear(self, line: socket.socket) -> None:
        said = b""
        with suppress(ConnectionError):
            said = line.recv(256)
        for word in said.split() or [b"=%d" % -signal.SIGKILL]:
            if word.startswith(b"="):
                self._hang_up(int(word[1:]))
            else:
                self.pid = int(word)
                WATCHDOG.watch(self.pid)
                self._send(os.dup(line.fileno()), self._request)

    def _signal(self, number: int) -> None:
        if not self.pid:  # A fork that gets no request ends by itself.
            self._hang_up(-number)
        super()._signal(number)

    def _hang_up(self, status: int) -> None:
        if self._line:
            self._loop.remove_reader(self._line.fileno())
            self._line.close()
            self._line = None
            self._exited(status)
