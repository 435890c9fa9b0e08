"""`xpusdk check`"""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from xpusdk.assembler import sbom
from xpusdk.assembler.check import check_wheel, read_with_second_opinion
from xpusdk.assembler.wheel import Wheel
from xpusdk.errors import UsageError, XpusdkError, explained_os_errors, together
from xpusdk.fetcher.client import Client
from xpusdk.lockfile.model import Lockfile
from xpusdk.lockfile.plan import Plan, make_plan, select
from xpusdk.project import open_project, selected_plan, wheel_layout
from xpusdk.settings import DEFAULTS, AnyPath, Settings
from xpusdk.operations.supply import open_client, resolve


@dataclass(frozen=True)
class CheckedWheel:
    path: Path
    problems: tuple[XpusdkError, ...]
    # These are unknown for a wheel that could not be examined.
    distro: str | None = None
    features: tuple[str, ...] = ()
    earned_tag: str | None = None
    tag_reason: str | None = None


@dataclass(frozen=True)
class CheckResult:
    wheels: tuple[CheckedWheel, ...]
    error: XpusdkError | None


@explained_os_errors()
def check(wheels: Sequence[AnyPath], settings: Settings = DEFAULTS) -> CheckResult:
    """Prove that each wheel is whole, will load, and holds what the lockfile pins."""
    if settings.overrides:
        raise UsageError("check judges by the lockfile alone, so it takes no override")
    lockfile = open_project(settings).lockfile
    wheel_layout(lockfile)
    with open_client(settings) as client:
        checked = tuple(_check(Path(path), lockfile, client, settings) for path in wheels)
    failures = [
        XpusdkError(f"{each.path.name} does not pass", problems=each.problems)
        for each in checked
        if each.problems
    ]
    return CheckResult(checked, together(f"{len(failures)} wheels do not pass", failures))


def plan_for_wheel(wheel: Wheel, lockfile: Lockfile, settings: Settings) -> Plan:
    """The SBOM's selection, unless the settings name a distro or features."""
    recorded = sbom.of_wheel(wheel)
    if recorded is None or settings.distro not in (None, recorded.selection.distro):
        return selected_plan(lockfile, settings)
    distro, features = recorded.selection
    asked = {name: name in features for name in lockfile.features} | dict(settings.features)
    return make_plan(lockfile, select(lockfile, distro, asked))


def _check(path: Path, lockfile: Lockfile, client: Client, settings: Settings) -> CheckedWheel:
    scratch = client.store.new_folder()
    try:
        with explained_os_errors():
            wheel = read_with_second_opinion(path, scratch)
            plan = plan_for_wheel(wheel, lockfile, settings)
            verdict = check_wheel(wheel, resolve(client, plan), wheel_layout(lockfile))
    except XpusdkError as error:
        return CheckedWheel(path, (error,))
    finally:
        shutil.rmtree(scratch)
    for note in verdict.notes:
        settings.report(note)
    distro, features = plan.selection.distro, tuple(sorted(plan.selection.features))
    return CheckedWheel(
        path, (*verdict.problems,), distro, features, verdict.tag.tag, verdict.tag.reason
    )
