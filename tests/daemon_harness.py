"""The public harness in the scratch home, with a script whose output a test sets."""

from sensorium.system.paths import Home
from sensorium.testing import Harness

# It prints, once, whatever was queued for it, and then runs whatever it was told to do every time.
SCRIPT = """cd "$(dirname "$0")"
echo >> "$SENSOR_NAME.polls"
if [ -f "$SENSOR_NAME.once" ]; then cat "$SENSOR_NAME.once"; rm "$SENSOR_NAME.once"; fi
if [ -f "$SENSOR_NAME.always" ]; then . "./$SENSOR_NAME.always"; fi
"""


class DaemonHarness(Harness):
    def __init__(self):
        super().__init__(Home.find())
        (self.folder / "scripted.sh").write_text(SCRIPT)

    def configure_script(self, name="s", top="", **settings):
        """Configure one script sensor that does as `say` and `always` tell it."""
        keys = "".join(f", {key.rstrip('_')}: {value}" for key, value in settings.items())
        self.configure(f"sensors:\n  {name}: {{script: scripted.sh{keys}}}\n{top}")

    def say(self, *lines, name="s"):
        (self.folder / f"{name}.once").write_text("".join(f"{line}\n" for line in lines))

    def always(self, shell, name="s"):
        (self.folder / f"{name}.always").write_text(shell)

    def polls(self, name="s"):
        return len((self.folder / f"{name}.polls").read_text())
