"""Runs the short commands in the test's own process, which spares each the start of Python."""

import gc
import subprocess
from contextlib import chdir

from click.testing import CliRunner

from sensorium.cli import main
from tests.cli_harness import Cli

_SHORT = {
    *("config", "trust", "kinds", "secret", "doctor", "replay", "tune", "triggers", "approve"),
    *("status", "why", "show", "tail", "inbox", "emit", "pause", "resume", "remove", "retry"),
}
"""The commands that run no sensor and set no signal handler."""


class QuickCli(Cli):
    """A `Cli` that starts a process only for a long command, a real stdin or another environment."""

    def __call__(self, *words, status=0, **options):
        words = [str(word) for word in words]
        if not words or words[0] not in _SHORT or "-" in words or options.keys() - {"cwd", "input"}:
            return super().__call__(*words, status=status, **options)
        thresholds = gc.get_threshold()
        with chdir(options.get("cwd", self.folder)):
            result = CliRunner(capture="fd").invoke(
                main, words, options.get("input", ""), catch_exceptions=False, prog_name="sensorium"
            )
        gc.set_threshold(*thresholds)
        assert status is None or result.exit_code == status, result.output
        return subprocess.CompletedProcess(words, result.exit_code, result.stdout, result.stderr)
