"""The warm interpreter: a program that forks a fresh Python process for each run of a script.

It runs under the script's own Python, so it uses only the standard library of 3.8. It never reads a
request, which holds a sensor's secrets, so there is nothing that it could pass on to a later run.

For each run it is sent three descriptors: the run's own socket, stdout and stderr. On that socket the fork
writes its process id and reads its request, and then this program writes the exit status.
"""

import sys

# This file's folder must not hide modules of the standard library.
ADDS_FOLDER = bool(sys.path) and sys.path[0] == __file__.rpartition("/")[0] and __name__ == "__main__"
if ADDS_FOLDER:
    del sys.path[0]
ALWAYS_LOADED = set(sys.modules)

import array  # noqa: E402
import atexit  # noqa: E402
import builtins  # noqa: E402
import contextlib  # noqa: E402
import gc  # noqa: E402
import importlib.machinery  # noqa: E402
import io  # noqa: E402
import json  # noqa: E402
import os  # noqa: E402
import select  # noqa: E402
import signal  # noqa: E402
import socket  # noqa: E402
import types  # noqa: E402

PRELOADED = "datetime pathlib subprocess urllib.request encodings.idna"


def serve(control: socket.socket) -> "list[int] | None":
    """Return a run's descriptors in each fork, and None once the runtime has hung up."""
    runs: dict[int, int] = {}
    alarm, ringer = os.pipe()
    os.set_blocking(ringer, False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(ringer)
    poll = select.poll()
    poll.register(alarm, select.POLLIN)
    poll.register(control, select.POLLIN)
    while runs or control.fileno() >= 0:
        if alarm in dict(poll.poll()):
            os.read(alarm, 4096)
            report_exits(runs)
            continue
        _, passed, _, _ = control.recvmsg(1, socket.CMSG_LEN(12))
        if not passed:
            poll.unregister(control)
            control.close()
            continue
        line, stdout, stderr = array.array("i", passed[0][2])
        pid = os.fork()
        if not pid:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for descriptor in (alarm, ringer, control.detach(), *runs.values()):
                os.close(descriptor)
            return [line, stdout, stderr]
        runs[pid] = line
        os.close(stdout)
        os.close(stderr)
    return None


def report_exits(runs: "dict[int, int]") -> None:
    while runs:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if not pid:
            return
        line = runs.pop(pid, None)
        if line is not None:
            code = os.WEXITSTATUS(status) if os.WIFEXITED(status) else -os.WTERMSIG(status)
            try:
                os.write(line, b"=%d\n" % code)
            except OSError:
                continue
            finally:
                os.close(line)


def set_up_child(line: int, stdout: int, stderr: int) -> str:
    """Adopt the run's stdout, stderr and environment, and return its script."""
    os.setsid()
    for descriptor, number in ((stdout, 1), (stderr, 2)):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.write(line, b"+%d\n" % os.getpid())
    with open(line, "rb") as pipe:
        script, env = json.loads(pipe.readline())
    os.environ.update(env)
    return str(script)


def run(script: str, preloaded: "set[str]", options: "list[str]") -> None:
    """Do what `python SCRIPT` does."""
    if ADDS_FOLDER:
        folder = os.path.dirname(os.path.realpath(script))
        if any(name.partition(".")[0] in preloaded for name in os.listdir(folder)):
            # A sibling such as `email.py` takes the place of a module that is loaded already.
            os.execv(sys.executable, [sys.executable, *options, script])
        sys.path.insert(0, folder)
    sys.argv = [script]
    sys.orig_argv = [sys.executable, *options, script]
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    loader = importlib.machinery.SourceFileLoader("__main__", script)
    vars(main).update(__file__=script, __cached__=None, __loader__=loader, __builtins__=builtins)
    try:
        exec(compile(loader.get_data(script), script, "exec", dont_inherit=True), vars(main))
    except Exception as error:
        trace = error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        sys.exit(1)


def skip_module_teardown(modules: "list[str]") -> None:
    """Keep Python's exit from taking the preloaded modules apart, which would be half the cost of a run."""
    for name in modules:
        sys.modules.pop(name, None)
    # A file that the script left open and one of those modules still refers to is now never closed.
    for thing in gc.get_objects():
        if type(thing) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with contextlib.suppress(OSError, ValueError):
                thing.flush()


def main() -> None:
    modules: list[str] = []
    atexit.register(skip_module_teardown, modules)  # First in, so last to run.
    for name in PRELOADED.split():
        __import__(name)
    modules += set(sys.modules) - {"sys", "builtins", "__main__"}
    kept: list[object] = list(sys.modules.values())
    kept.append(kept)  # A frozen cycle is never freed.
    preloaded = {name.partition(".")[0] for name in set(sys.modules) - ALWAYS_LOADED}
    control = socket.socket(fileno=int(sys.argv[1]))
    options = sys.argv[2:]
    # The runtime replaces this interpreter when one of these changes, as when a package is installed.
    print("\n" + json.dumps({"depends on": [sys.executable, *sys.path]}), flush=True)
    gc.freeze()
    descriptors = serve(control)
    if descriptors:
        run(set_up_child(*descriptors), preloaded, options)


if __name__ == "__main__":
    main()
