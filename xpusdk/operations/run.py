"""`xpusdk run`"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from xpusdk.errors import explained_os_errors
from xpusdk.project import building, open_project, selected_plan
from xpusdk.settings import DEFAULTS, AnyPath, Config, Settings


def environment(settings: Settings = DEFAULTS, *, out: AnyPath | None = None) -> dict[str, str]:
    """Fetch, and return this process's environment with the SDK tree on its search paths."""
    with running(settings, out) as variables:
        return variables


@contextmanager
def running(settings: Settings, out: AnyPath | None) -> Iterator[dict[str, str]]:
    """The same, with the tree kept as it is until the block ends."""
    config = Config(settings)
    with explained_os_errors():
        project = open_project(config)
        plan = selected_plan(project.lockfile, config)
        with building(project, plan, project.tree(out), config) as variables:
            yield variables
