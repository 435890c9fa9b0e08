"""The project's configuration, and the inner backend in the environment of `xpusdk run`."""

from __future__ import annotations

import shlex
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import tomli
from pyproject_hooks import BackendUnavailable, BuildBackendHookCaller, HookMissing

from xpusdk.cli.console import console
from xpusdk.errors import XpusdkError, raise_together
from xpusdk.lockfile.plan import Plan
from xpusdk.lockfile.table import Table, likely_spelling
from xpusdk.project import Project, building, open_project, selected_plan
from xpusdk.settings import Config, Settings, listed, switches

ConfigSettings = Mapping[str, Any] | None
# Hidden, since setuptools takes any other folder for a package.
FOLDER = ".xpusdk"
_KEYS = ("distro", "with", "without", "link", "plat", "allow-isa")


class Build:
    """One call of a hook, in the project's folder."""

    def __init__(self, config_settings: ConfigSettings) -> None:
        self.options: dict[str, list[str]] = {key: [] for key in _KEYS}
        self.passed_on: dict[str, Any] = {}
        for key, value in (config_settings or {}).items():
            if (name := key.removeprefix("xpusdk.")) in _KEYS:
                self.options[name] += listed(*([value] if isinstance(value, str) else value))
            elif name != key:
                raise XpusdkError(
                    f"{key} is not a known setting", hint=likely_spelling(name, _KEYS)
                )
            else:
                self.passed_on[key] = value
        settings = Settings(
            distro=next(reversed(self.options["distro"]), None),
            features=switches(self.options["with"], self.options["without"]),
            report=console.report,
        )
        self.config = Config(settings)
        self.is_assembled_later = self.config.is_assembled_later(Path.cwd())

    @cached_property
    def project(self) -> Project:
        return open_project(self.config)

    @cached_property
    def plan(self) -> Plan:
        return selected_plan(self.project.lockfile, self.config)

    @contextmanager
    def inner(self, *, editable: bool = False) -> Iterator[BuildBackendHookCaller]:
        """In a process of its own, so that its environment and its imports are its own."""
        name, backend_path = _inner_backend()
        tree = Path(FOLDER, "editable" if editable else "tree").absolute()
        with (
            nullcontext(self.config.environ)
            if self.is_assembled_later
            else building(
                self.project, self.plan._replace(self_contained=editable), tree, self.config
            )
        ) as variables:
            variables = variables | (_lasting_flags(tree, self.plan, variables) if editable else {})

            def run(
                cmd: Sequence[str],
                cwd: str | None = None,
                extra_environ: Mapping[str, str] | None = None,
            ) -> None:
                if code := subprocess.call(
                    cmd, cwd=cwd, env={**variables, **(extra_environ or {})}
                ):
                    raise XpusdkError(f"{name} failed with exit code {code}; its message is above")

            try:
                yield BuildBackendHookCaller(".", name, backend_path, runner=run)
            except BackendUnavailable:
                hint = "add its package to `requires` under [build-system]"
                raise XpusdkError(f"the backend {name} cannot be imported", hint=hint) from None
            except HookMissing as error:
                raise XpusdkError(f"the backend {name} has no {error.hook_name}") from None


def _inner_backend() -> tuple[str, Sequence[str]]:
    problems: list[XpusdkError] = []
    document = tomli.loads(Path("pyproject.toml").read_text("utf-8-sig"))
    table = Table(document, "", problems).table("tool").table("xpusdk")
    table.allow("backend", "backend-path")
    name = table.text(
        "backend", lambda value: "another backend" if value == "xpusdk.backend" else None
    )
    for problem in problems:
        problem.hint = (
            problem.hint
            or 'under [tool.xpusdk], write backend = "setuptools.build_meta" or another'
        )
    raise_together("pyproject.toml is not valid", problems)
    return name, table.texts("backend-path")


def _lasting_flags(tree: Path, plan: Plan, variables: Mapping[str, str]) -> dict[str, str]:
    """An editable install is imported, and perhaps rebuilt, with none of our variables set."""
    folders = [tree / folder for folder in plan.library_dirs]
    flags = {
        "CPPFLAGS": [f"-I{tree / folder}" for folder in plan.usage.include_dirs],
        "LDFLAGS": [flag for folder in folders for flag in (f"-L{folder}", f"-Wl,-rpath,{folder}")],
    }
    return {
        name: f"{shlex.join(words)} {variables.get(name, '')}".strip()
        for name, words in flags.items()
    }
