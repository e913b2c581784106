"""`sensorium-hook HOST`: pass a host's event to the runtime, and print what the runtime has for the agent.

A host runs it after every tool call and waits for it. So it imports little of the standard library,
keeps to a time limit, prints no errors and always exits 0.

It sends a report and gets one line back. Once it has printed that line it sends a receipt, without which the
runtime keeps the signals pending.
"""

import _signal  # type: ignore[import-not-found]
import json
import os
import sys
import time

from sensorium.hosts import channel
from sensorium.hosts.payloads import report_fields

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

TIMEOUT = 4
"""The time limit for the whole run of the hook, in seconds."""
RECEIPT = b"shown\n"
NO_RELAY = b"!"
"""The prefix of the runtime's answer when the conversation has no relay."""

_HOSTS = ("claude", "codex", "gemini", "opencode")
_MAX_PAYLOAD_BYTES = 256 << 20


def main() -> None:
    try:
        _signal.signal(_signal.SIGALRM, lambda *_: os._exit(0))
        _signal.alarm(TIMEOUT)
        if len(sys.argv) == 2 and sys.argv[1] in _HOSTS:
            _serve(sys.argv[1])
        else:
            os.write(2, f"usage: sensorium-hook {'|'.join(_HOSTS)} < PAYLOAD\n".encode())
    finally:
        os._exit(0)


def origin(host: str) -> "dict[str, Any]":
    """The fields of a report that come from this process and its environment."""
    # A host that runs inside Claude Code's shell inherits these, and Gemini CLI sets one itself.
    claude = os.environ if host == "claude" else {}
    pid = claude.get("CLAUDE_PID", "")
    ours = os.environ.get("SENSORIUM_HEADLESS") == "1"
    return {
        "host": host,
        "time": time.time(),
        "pid": int(pid) if pid.isdecimal() else os.getppid(),
        "folder": claude.get("CLAUDE_PROJECT_DIR", ""),
        "ours": ours,
        "headless": ours or claude.get("CLAUDE_CODE_SESSION_ATTENDED") == "0",
    }


def _serve(host: str) -> None:
    text = sys.stdin.buffer.read(_MAX_PAYLOAD_BYTES).decode(errors="replace").strip("\ufeff \t\r\n")
    fields = report_fields(host, json.JSONDecoder(strict=False, parse_int=_number).raw_decode(text)[0])
    if fields is None:
        return
    report = fields | origin(host)
    report["cwd"] = report["cwd"] or os.getcwd()
    line = (json.dumps(_storable(report)) + "\n").encode()
    folder = channel.hosts_folder()
    answer = _exchange(folder, line)
    attended = not (report["headless"] or report["subagent"])
    starts = attended and report["moment"] in ("start", "prompt")
    if not answer and (starts or _is_wanted(report, attended, folder)):
        channel.spool(folder, line)
        _exchange(folder, b"\n")  # A runtime that has come up meanwhile looks at the spool again.
    if starts and (host, report["moment"]) == ("codex", "prompt") and answer[:1] in (b"", NO_RELAY):
        # Codex has no plugin process to run the relay, which in turn starts the runtime.
        about = (f"--pid={report['pid']}", f"--session={report['session']}", f"--cwd={report['cwd']}")
        _detach("listen", host, *about)
    elif starts and not answer:
        _detach("daemon", "start")


def _exchange(folder: str, line: bytes) -> bytes:
    """Return the answer, which is empty if no runtime took the report."""
    answer = b""
    try:
        connection = channel.connect(os.path.join(folder, channel.SOCKET))
        connection.sendall(line)
        while not answer.endswith(b"\n"):
            if not (more := connection.recv(65536)):
                return b""
            answer += more
    except OSError:
        return b""
    if (text := answer.removeprefix(NO_RELAY)).strip():
        sys.stdout.buffer.write(text)
        sys.stdout.buffer.flush()
        connection.sendall(RECEIPT)
    return answer


def _is_wanted(report: "dict[str, Any]", attended: bool, folder: str) -> bool:
    """Whether a conversation or a trigger rule could need this report, so that it is worth spooling."""
    conversing = channel.spooled_bytes(folder) or os.path.exists(os.path.join(folder, channel.CONVERSATIONS))
    if conversing and attended and report["moment"] != "tool":
        return True
    files = [os.path.join(channel.home_folder("CONFIG", "~/.config"), "config.yaml")]
    ancestor = os.path.realpath(report["folder"] or report["cwd"])
    while ancestor != os.path.dirname(ancestor):
        files.append(os.path.join(ancestor, "sensorium.yaml"))
        ancestor = os.path.dirname(ancestor)
    return any(map(_mentions_triggers, files))


def _mentions_triggers(path: str) -> bool:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        lines = file.read(4 << 20).replace(b"\0", b"").splitlines()  # Dropping NULs handles UTF-16 too.
    return any(b"triggers" in line and not line.lstrip().startswith(b"#") for line in lines)


def _detach(*words: str) -> None:
    """Start a `sensorium` command in its own session, so that the host neither awaits nor kills it."""
    if os.fork() == 0:
        os.setsid()
        nothing = os.open(os.devnull, os.O_RDWR)
        for descriptor in range(3):
            os.dup2(nothing, descriptor)
        os.closerange(3, 1024)
        os.execv(sys.executable, [sys.executable, "-P", "-m", "sensorium", *words])


def _number(digits: str) -> float:
    """Parse a JSON integer. `int` would refuse a very long one."""
    return int(digits) if len(digits) < 20 else float(digits)


def _storable(value: object) -> object:
    if isinstance(value, dict):
        return {key: _storable(item) for key, item in value.items() if item}
    if isinstance(value, list):
        return list(map(_storable, value))
    # A lone surrogate cannot be stored, and a NUL cannot be in a path or an argument.
    return value.encode(errors="replace").decode().replace("\0", "") if isinstance(value, str) else value
