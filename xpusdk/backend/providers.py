"""Make every frontend install the providers, even one that reads metadata without building."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import tomlkit

from xpusdk.assembler.generate.requirements import required_elsewhere
from xpusdk.assembler.read.metadata import with_requirements
from xpusdk.builder.build_system import read_pyproject
from xpusdk.errors import XpusdkError
from xpusdk.lockfile.model import Lockfile
from xpusdk.lockfile.names import canonical, package_name, project_of
from xpusdk.lockfile.plan import Plan, covering_plans


def require_seen_by_frontend(plan: Plan) -> None:
    """Fail if uv is installing the project, and has taken its dependencies from pyproject.toml."""
    stated = _static_dependencies(read_pyproject(Path.cwd()).get("project"))
    if stated is None or not _is_installed_by_uv():
        return
    for archive in plan.archives.values():
        if (wanted := archive.role.requirement) and not _pins(stated, archive.url):
            raise XpusdkError(
                f"uv would not install the provider {wanted}, because it takes the project's "
                "dependencies from pyproject.toml",
                hint=f"add '{wanted}' to `dependencies` under [project], or list "
                '"dependencies" under `dynamic` there',
            )


def added_requirements(lockfile: Lockfile, plan: Plan) -> list[str]:
    """Return the lines that assembly adds to METADATA. By PEP 517, each hook must agree with it."""
    return [*plan.requirements, *required_elsewhere(lockfile, plan)]


def constant_requirements(lockfile: Lockfile, plan: Plan) -> list[str]:
    """Return the providers that every wheel for the plan's architecture requires."""
    distros = [name for name, each in lockfile.distros.items() if each.arch == plan.arch]
    others = [added_requirements(lockfile, each) for each in covering_plans(lockfile, distros)]
    own = added_requirements(lockfile, plan)
    return [line for line in own if all(line in lines for lines in others)]


def sdist_metadata(text: bytes, requirements: Sequence[str]) -> bytes:
    """Return PKG-INFO. By PEP 643, a wheel may add to a field only if that is marked as dynamic."""
    text = with_requirements(text, (), requirements)
    head = re.split(rb"\r?\n\r?\n", text, maxsplit=1)[0]
    if re.search(rb"(?mi)^Dynamic: *requires-dist", head):
        return text
    version = rb"(?m)^Metadata-Version: *2\.([2-9]|\d\d)\r?\n"
    return re.sub(version, rb"\g<0>Dynamic: Requires-Dist\n", text, count=1)


def sdist_pyproject(text: bytes, requirements: Sequence[str]) -> bytes:
    """Return pyproject.toml with these among its dependencies, if it has a fixed list."""
    document = tomlkit.parse(text.decode("utf-8-sig"))
    if (stated := _static_dependencies(document.get("project"))) is None:
        return text
    if missing := [each for each in requirements if each not in stated]:
        document["project"]["dependencies"] = [*stated, *missing]
        return tomlkit.dumps(document).encode()
    return text


def _static_dependencies(project: object) -> list[str] | None:
    if not isinstance(project, dict) or "dependencies" in project.get("dynamic", ()):
        return None
    return list(map(str, project.get("dependencies", ())))


def _pins(requirements: Sequence[str], url: str) -> bool:
    project, version = package_name(url)
    own = (each for each in requirements if canonical(project_of(each)) == canonical(project))
    return any(re.search(rf"==\s*{re.escape(version)}(?![\w.])|@", each) for each in own)


def _is_installed_by_uv() -> bool:
    """A backend is not told who calls it, or why."""
    with suppress(OSError, ValueError):
        program, *words = Path(f"/proc/{os.getppid()}/cmdline").read_bytes().split(b"\0")
        commands = [each for each in words if each in (b"build", b"pip", b"sync", b"run", b"add")]
        return os.path.basename(program) == b"uv" and commands[:1] != [b"build"]
    return False
