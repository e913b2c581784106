"""A home and a project on disk, for the config tests."""

import os
import textwrap

from sensorium.api.configuring import config_files
from sensorium.api.context import AppContext
from sensorium.config.loader import Loader
from sensorium.system.paths import Home, Project


def write(file, text):
    """Write a file that has been at rest for a while."""
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode())
    os.utime(file, (1e9, 1e9))
    return file


class Workspace:
    """A scratch home and project, with a loader that outlives edits as the runtime's does."""

    def __init__(self, root):
        root.mkdir(exist_ok=True)
        self.home = Home.find()
        self.project = Project(root)
        self.root = root
        self.scope = str(root)
        self.file = self.project.file
        self.app = AppContext(self.home, self.project)
        self.restart()

    def restart(self):
        self.loader = Loader(self.home)

    def user(self, text):
        return write(self.home.config_file, text)

    def trusted(self, text):
        write(self.file, text)
        return config_files.trust(self.app)

    def plan(self):
        return self.loader.plan(everywhere=True)

    def listened(self):
        return self.loader.plan(listening=[self.project])

    def spec(self, name, *, user=False):
        return self.plan().sensors["" if user else self.scope, name]

    def names(self):
        return sorted(name for _, name in self.plan().sensors)

    def problems(self):
        return [f"{p.file.name}:{p.line}: {p.key}: {p.text}" for p in self.listened().problems]
