"""Let pip install what an index must supply."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from xpusdk.errors import XpusdkError
from xpusdk.events import Report
from xpusdk.tester.conditions import Conditions, UntestableError
from xpusdk.tester.environment import VirtualEnvironment
from xpusdk.tester.run import run_to_end

_PIP_SECONDS = 3600
# These would make pip install elsewhere, count the caller's packages, or replace the wheel.
_MISLEADING = re.compile(
    r"PYTHON.*|LD_.*"
    r"|PIP_(TARGET|PREFIX|ROOT|USER|NO_DEPS|DRY_RUN|PYTHON|FORCE_REINSTALL|IGNORE_INSTALLED)"
)
_NO_CONNECTION = re.compile(r"Retrying \(Retry\(|NewConnectionError|ProxyError")


def pip_install(
    requirements: Sequence[str],
    missing: Sequence[Requirement],
    environment: VirtualEnvironment,
    conditions: Conditions,
    report: Report,
) -> None:
    """Install the requirements. Those of `missing` are not installed yet."""
    names = ", ".join(dict.fromkeys(each.name for each in missing))
    unreachable = UntestableError(f"its dependencies cannot be installed offline: {names}")
    if conditions.offline and any(_is_remote(each.url or "") for each in missing):
        raise unreachable
    command = [*_pip_for(environment), "install", "--prefer-binary", "--no-compile", "--no-user"]
    command += ["--no-input", "--disable-pip-version-check", "--progress-bar=off", *requirements]
    # It runs in the caller's folder, because pip's settings may have relative paths.
    ending = run_to_end(command, _pip_variables(conditions), environment.top, _PIP_SECONDS, report)
    if ending.code == 0:
        return
    if conditions.offline or _NO_CONNECTION.search(ending.output):
        raise unreachable
    raise XpusdkError(
        "the dependencies of the wheel or of its test cannot be installed",
        found=ending.last_lines,
        hint="if one of them is a wheel that you have here, pass it too",
    )


def _pip_for(environment: VirtualEnvironment) -> list[str | Path]:
    """Each pip runs on only a few Pythons. It is named by path: `-m` tries the current folder."""
    bundled = sorted(environment.seeds.glob("pip-*.whl"))
    if bundled and environment.version != sys.version_info[:2]:
        return [environment.python, bundled[-1] / "pip"]
    own = str(metadata.distribution("pip").locate_file("pip"))
    return [sys.executable, own, "--python", environment.python]


def _pip_variables(conditions: Conditions) -> dict[str, str]:
    given = conditions.pip_variables
    variables = {name: value for name, value in given.items() if not _MISLEADING.fullmatch(name)}
    if conditions.offline:
        links = given.get("PIP_FIND_LINKS", "").split()
        variables["PIP_FIND_LINKS"] = " ".join(each for each in links if not _is_remote(each))
        variables |= {"PIP_NO_INDEX": "1", "PIP_CONFIG_FILE": os.devnull}
    return variables


def _is_remote(location: str) -> bool:
    return "://" in location and not location.startswith("file:")
