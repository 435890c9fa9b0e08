"""`xpusdk test`"""

# The function `test` is not one of pytest's.
# ruff: noqa: PT028

from __future__ import annotations

import math
import os
import platform
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from xpusdk.assembler.generate import sbom
from xpusdk.assembler.plan.split import is_shared, shared_wheel_of
from xpusdk.assembler.read.reader import open_wheel
from xpusdk.assembler.read.recipe import plan_of_wheel
from xpusdk.assembler.read.wheel import parse_name
from xpusdk.builder.target import interpreter
from xpusdk.builder.toolchain import RUNTIME, ready_toolchain, sysroot_of
from xpusdk.errors import UsageError, XpusdkError, explained_os_errors, together
from xpusdk.events import Note, ignore
from xpusdk.fetcher.client import Client, open_client
from xpusdk.fetcher.tree.leases import lease
from xpusdk.lockfile.model import WheelTest
from xpusdk.lockfile.plan import Plan, plan_of_recipe
from xpusdk.lockfile.pythons import for_wheel, pinned_pythons, suits
from xpusdk.lockfile.read import nearest_lockfile
from xpusdk.project import Project, open_project, recorded_plan
from xpusdk.settings import DEFAULTS, AnyPath, Config, Settings
from xpusdk.tester.conditions import Conditions, Sysroot, TestedWheel
from xpusdk.tester.requirements import requirements_of, satisfies
from xpusdk.tester.steps import try_wheel


@dataclass(frozen=True)
class TestResult:
    """`error` is set if any wheel has failed. An untested wheel has not failed."""

    wheels: tuple[TestedWheel, ...]
    error: XpusdkError | None


@explained_os_errors()
def test(
    wheels: Sequence[AnyPath],
    settings: Settings = DEFAULTS,
    *,
    command: str | None = None,
    python: AnyPath | None = None,
    timeout: float | None = None,
    host_libraries: Sequence[str] = (),
) -> TestResult:
    """Install each wheel into a new environment, import it, and run the command there."""
    if not wheels:
        raise UsageError("there is no wheel to test")
    if timeout is not None and not 0 < timeout < math.inf:
        raise UsageError("the timeout must be a number of seconds above 0", found=str(timeout))
    config, paths = Config(settings), [Path(path) for path in wheels]
    has_lockfile = settings.lockfile or nearest_lockfile(Path.cwd())
    project = open_project(config) if has_lockfile else None
    asked = Conditions(
        Path(sys.executable),
        project=Path.cwd(),
        timeout=timeout,
        host_libraries=host_libraries,
    )
    with open_client(config) as client:
        return try_wheels(paths, asked, project, config, client, command=command, python=python)


def require_working(
    wheels: Sequence[Path],
    project: Project,
    config: Config,
    client: Client,
    *,
    python: AnyPath | None,
    source: Path,
    closed: Sequence[Path] = (),
) -> tuple[TestedWheel, ...]:
    """Test the wheels that the folder `source` gave, and raise if one fails.

    The store, the default SDK tree and `build/` are closed to them, with the folders of `closed`.
    """
    asked = Conditions(Path(sys.executable), project=source, closed=closed)
    result = try_wheels(wheels, asked, project, config, client, python=python)
    if result.error:
        raise result.error
    return result.wheels


def try_wheels(
    wheels: Sequence[Path],
    asked: Conditions,
    project: Project | None,
    config: Config,
    client: Client,
    *,
    command: str | None = None,
    python: AnyPath | None = None,
) -> TestResult:
    """Test each wheel, once the lockfile or the wheel's own recipe has completed `asked`."""
    table = project.lockfile.test if project else WheelTest()
    if command is not None:
        table = table._replace(command=command)
    closed = [config.store, *asked.closed]
    if project:
        closed += [project.tree(), project.path.parent / "build", asked.project / "build"]
    asked = asked._replace(
        table=table,
        project=project.path.parent if project else asked.project,
        closed=[each for each in closed if each.is_dir()],
        pip_variables=config.environ,
        offline=config.offline,
    )
    tested = []
    for wheel in wheels:
        recorded, plan = _sdk_of(wheel, project, config)
        conditions = _with_companions(asked, wheel, recorded, wheels)
        conditions = _with_python(conditions, wheel, python, plan if project else None, config)
        if plan:
            plan = for_wheel(plan, wheel.name)
            conditions = _with_sdk(conditions, plan, client, may_download=project is not None)
        with ExitStack() as stack:
            for folder in conditions.borrowed:
                stack.enter_context(lease(folder))
            tested.append(outcome := try_wheel(wheel, conditions, config.report))
        if outcome.reason:
            config.report(Note(f"{wheel.name} is untested, because {outcome.reason}", "warning"))
    failures = [
        XpusdkError(f"{each.path.name} fails its test", problems=each.problems)
        for each in tested
        if each.problems
    ]
    return TestResult(tuple(tested), together(f"{len(failures)} wheels fail their tests", failures))


def _sdk_of(
    wheel: Path, project: Project | None, config: Config
) -> tuple[sbom.Recorded | None, Plan | None]:
    with open_wheel(wheel) as reader:
        recorded = sbom.of_wheel(reader)
        if project is None:
            return recorded, plan_of_wheel(reader, ignore)
    selection = recorded.selection if recorded else None
    return recorded, recorded_plan(project.lockfile, config, selection)


def _with_companions(
    conditions: Conditions, wheel: Path, recorded: sbom.Recorded | None, wheels: Sequence[Path]
) -> Conditions:
    others = [each for each in wheels if each != wheel]
    needs = (need for each in others for need in requirements_of(each) if not need.marker)
    if is_shared(parse_name(wheel), recorded) or any(satisfies(wheel, each) for each in needs):
        # The command belongs to the wheel that requires this one.
        conditions = conditions._replace(table=WheelTest())
    if partner := shared_wheel_of(wheel, recorded, wheels):
        others.append(partner)
    return conditions._replace(companions=others, is_foreign=recorded is None)


def _with_python(
    conditions: Conditions, wheel: Path, asked: AnyPath | None, plan: Plan | None, config: Config
) -> Conditions:
    """The Python that was asked for, or the oldest pinned one that suits the wheel."""
    pinned = pinned_pythons(plan) if plan and plan.arch == platform.machine() else []
    name = (
        os.fspath(asked) if asked else next((abi for abi in pinned if suits(wheel.name, abi)), None)
    )
    if name is None:
        return conditions
    if plan is None or not pinned:
        return conditions._replace(python=_on_path(name, config))
    python = interpreter(plan, name, config, bare=True)
    borrowed = [python.folder.root] if python.folder else []
    if python.folder and (root := sysroot_of(plan, config)):
        borrowed.append(toolchain := ready_toolchain(plan, config))
        conditions = conditions._replace(sysroot=Sysroot(root, [toolchain / RUNTIME]))
    return conditions._replace(python=python.executable, borrowed=borrowed)


def _with_sdk(
    conditions: Conditions, plan: Plan, client: Client, *, may_download: bool
) -> Conditions:
    return conditions._replace(
        providers=list(_provider_wheels(plan, client, may_download=may_download)),
        host_libraries=[*conditions.host_libraries, *_host_libraries(plan)],
        sdk_libraries=() if conditions.is_foreign else plan.usage.libraries,
        library_module=plan.wheel.library_module if plan.wheel else None,
    )


def _provider_wheels(plan: Plan, client: Client, *, may_download: bool) -> Iterator[Path]:
    """The store names a file by its hash, and an installer needs the wheel's own name."""
    for archive in plan.archives.values():
        if not archive.role.requirement or not archive.file_name.endswith(".whl"):
            continue
        is_stored = client.store.archive(archive.require_pin().sha256)
        if is_stored or may_download:
            try:
                file = client.archive_file(archive)
            except XpusdkError:
                if client.network.offline:
                    continue
                raise
            link = client.store.new_folder() / archive.file_name
            link.symlink_to(file)
            yield link


def _host_libraries(plan: Plan) -> Iterator[str]:
    yield from plan.usage.host_libraries
    for archive in plan.archives.values():
        if archive.pin and archive.pin.recipe:
            yield from plan_of_recipe(archive.pin.recipe, archive.label).usage.host_libraries


def _on_path(name: str, config: Config) -> Path:
    if name[:1].isdigit() and "/" not in name:
        name = f"python{name}"
    if found := shutil.which(name, path=config.environ.get("PATH")):
        return Path(found).absolute()
    raise UsageError(f"there is no Python `{name}`", hint="give --python an interpreter's path")
