import pytest

from tests.cli.quick_cli import QuickCli


@pytest.fixture
def cli(project, home):
    runner = QuickCli(project)
    yield runner
    runner.close()
