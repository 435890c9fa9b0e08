"""The test of one wheel: make an environment, install, import, run the command, and judge."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from packaging.version import Version

from xpusdk.assembler.read.wheel import parse_name
from xpusdk.errors import XpusdkError, explained_os_errors
from xpusdk.events import Note, Report, ignore
from xpusdk.scratch import temporary_folder
from xpusdk.tester import landlock
from xpusdk.tester.conditions import Conditions, TestedWheel, UntestableError
from xpusdk.tester.environment import INSIDE, VirtualEnvironment, create_environment
from xpusdk.tester.exercise import (
    Exercise,
    exercise,
    output_of_failures,
    skipped_modules,
    traces_of,
)
from xpusdk.tester.install import install, install_seeds
from xpusdk.tester.libraries import opened_on_the_host
from xpusdk.tester.modules import modules_of
from xpusdk.tester.requirements import fits, requires_python_of
from xpusdk.tester.scene import Scene
from xpusdk.tester.verdict import judge
from xpusdk.text import abridged


def try_wheel(wheel: Path, conditions: Conditions, report: Report = ignore) -> TestedWheel:
    """Return whether the wheel works. It raises only if the Python is of no use."""
    is_promised = not parse_name(wheel).platform.startswith("linux_")
    if conditions.sysroot and is_promised:
        try:
            outcome = _try_once(wheel, conditions, report)
            reason = outcome.reason
        except XpusdkError as error:
            reason = error.what
        else:
            if outcome.status != "untested":
                return outcome
        report(Note(f"{wheel.name} cannot be tested on the oldest glibc: {reason}", "warning"))
    return _try_once(wheel, conditions._replace(sysroot=None), report)


def _try_once(wheel: Path, conditions: Conditions, report: Report) -> TestedWheel:
    with temporary_folder() as top:
        environment = create_environment(top, conditions.python, conditions.sysroot)
        try:
            with explained_os_errors(top):
                _require_fit(wheel, environment)
                installation = install(wheel, environment, conditions, report)
                closed = [each.resolve() for each in conditions.closed]
                opened = _needed_folders(environment, conditions)
                is_isolated = landlock.version() > 0
                scene = Scene(environment, installation, conditions, closed, opened, is_isolated)
                return _try_installed(wheel, scene, report)
        except UntestableError as error:
            return TestedWheel(wheel, "untested", reason=error.what)
        except XpusdkError as error:
            return TestedWheel(wheel, "failed", problems=(error,))


def _require_fit(wheel: Path, environment: VirtualEnvironment) -> None:
    name = parse_name(wheel)
    if not any(map(environment.has_platform, name.platforms)):
        here = f"{environment.markers['platform_machine']} with glibc {environment.glibc}"
        raise UntestableError(f"it is for {name.platform}, and the test runs on {here}")
    version, allowed = environment.markers["python_full_version"], requires_python_of(wheel)
    if not fits(wheel, environment):
        expected = f"{name.python}-{name.abi}"
    elif not allowed.contains(Version(version).base_version):
        expected = f"Python {allowed}"
    else:
        return
    raise XpusdkError(
        "the wheel is for another Python",
        expected=expected,
        found=f"Python {version}",
        hint="name an interpreter that it fits with --python",
    )


def _needed_folders(environment: VirtualEnvironment, conditions: Conditions) -> list[Path]:
    """A pinned Python and its sysroot are in the store, which is closed."""
    folders = [environment.top, environment.base, INSIDE, conditions.project]
    if conditions.sysroot:
        folders += [conditions.sysroot.root, *conditions.sysroot.runtimes]
        folders += [path for each in conditions.sysroot.runtimes for path in each.glob("*.so*")]
    return [each.resolve() for each in folders]


def _try_installed(wheel: Path, scene: Scene, report: Report) -> TestedWheel:
    environment, table = scene.environment, scene.conditions.table
    modules = table.imports
    if modules is None:
        pinned = scene.conditions.sdk_libraries
        modules = tuple(modules_of(scene.installation.tested, environment.site, pinned))
    if scene.closed and not scene.is_isolated:
        text = "this kernel has no Landlock, so the test could read the store and the SDK tree"
        report(Note(text))
    runs = exercise(modules, scene, report)
    if install_seeds(environment, output_of_failures(runs)):
        runs = exercise(modules, scene, report)
    if landlock.may_have_stopped_a_move(output_of_failures(runs)):
        report(Note("this kernel's Landlock forbids moving files, so the test runs without it"))
        scene = scene._replace(is_isolated=False)
        runs = exercise(modules, scene, report)
    if scene.conditions.is_foreign:
        runs = _without_optional_libraries(runs, modules, scene, report)
    if skipped := skipped_modules(environment):
        text = "these were not imported, because their subpackage needs a project that is absent"
        report(Note(f"{text}: {abridged(skipped, 4)}"))
    problems = judge(runs, scene)
    return TestedWheel(
        wheel,
        "failed" if problems else "passed",
        problems=tuple(problems),
        python=environment.markers["python_full_version"],
        glibc=environment.glibc,
        imported=tuple(each for each in modules if each not in skipped),
        command=table.command,
        isolated=scene.is_isolated,
    )


def _without_optional_libraries(
    runs: list[Exercise], modules: Sequence[str], scene: Scene, report: Report
) -> list[Exercise]:
    """Run again with the host's libraries closed, for as long as the wheel finds more of them."""
    while files := opened_on_the_host(traces_of(runs), scene) - set(scene.closed):
        names = ", ".join(sorted(each.name for each in files))
        if not scene.is_isolated:
            raise UntestableError(f"it opens this machine's {names}, which only Landlock can hide")
        report(Note(f"the wheel opens this machine's {names}, so it is tested again without that"))
        scene = scene._replace(closed=[*scene.closed, *files])
        runs = exercise(modules, scene, report)
    return runs
