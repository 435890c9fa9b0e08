"""`xpusdk check`"""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from xpusdk.assembler import sbom
from xpusdk.assembler.check import check_wheel, is_unrelated
from xpusdk.assembler.proof.tag import isa_level
from xpusdk.assembler.recipe import plan_of_wheel
from xpusdk.assembler.split import is_shared, shared_wheel_of
from xpusdk.assembler.vendoring import Catalog
from xpusdk.assembler.wheelfile.reader import WheelReader, open_wheel
from xpusdk.assembler.wheelfile.second_opinion import read_with_second_opinion
from xpusdk.assembler.wheelfile.wheel import Wheel
from xpusdk.errors import UsageError, XpusdkError, explained_os_errors, together
from xpusdk.events import Note
from xpusdk.fetcher.client import Client, open_client
from xpusdk.lockfile.plan import Plan
from xpusdk.lockfile.read import load, nearest_lockfile
from xpusdk.project import open_tree, recorded_plan, require_selection
from xpusdk.settings import DEFAULTS, AnyPath, Config, Settings


@dataclass(frozen=True)
class CheckedWheel:
    """The outcome for one wheel."""

    path: Path
    problems: tuple[XpusdkError, ...]
    # These are unknown for a wheel that has no SDK, or could not be examined.
    distro: str | None = None
    features: tuple[str, ...] = ()
    earned_tag: str | None = None
    tag_reason: str | None = None


@dataclass(frozen=True)
class CheckResult:
    """`error` is set if any wheel has problems."""

    wheels: tuple[CheckedWheel, ...]
    error: XpusdkError | None


@explained_os_errors()
def check(
    wheels: Sequence[AnyPath],
    settings: Settings = DEFAULTS,
    *,
    tree: AnyPath | None = None,
    allow_isa: str | None = None,
) -> CheckResult:
    """Prove that each wheel is whole, will load, and holds what the lockfile or its recipe pins."""
    if settings.overrides:
        raise UsageError("check judges by the lockfile alone, so it takes no override")
    if not wheels:
        raise UsageError("there is no wheel to check")
    config, paths = Config(settings), [Path(path) for path in wheels]
    with open_client(config) as client, ExitStack() as stack:
        checker = _Checker(config, client, stack, tree, isa_level(allow_isa))
        checked = tuple(checker.check(path, paths) for path in paths)
    failures = [
        XpusdkError(f"{each.path.name} does not pass", problems=each.problems)
        for each in checked
        if each.problems
    ]
    return CheckResult(checked, together(f"{len(failures)} wheels do not pass", failures))


class _Checker:
    """What the wheels of one call share: their SDKs, and the shared wheels of splits."""

    def __init__(
        self, config: Config, client: Client, stack: ExitStack, tree: AnyPath | None, isa_level: int
    ) -> None:
        self._config = config
        self._client = client
        self._stack = stack
        self._isa_level = isa_level
        self._tree_plan = None if tree is None else open_tree(Path(tree), config)[1]
        path = config.settings.lockfile or nearest_lockfile(Path.cwd())
        self._lockfile = load(Path(path)) if path and tree is None else None
        self._catalogs: list[Catalog] = []
        self._shared: dict[Path, tuple[Wheel, sbom.Recorded | None]] = {}

    def check(self, path: Path, others: Sequence[Path]) -> CheckedWheel:
        scratch = self._client.store.new_folder()
        try:
            with explained_os_errors(), ExitStack() as held:
                held.callback(shutil.rmtree, scratch)
                reader = held.enter_context(open_wheel(path))
                wheel, recorded = self._shared.get(path) or _read(reader, scratch)
                if is_shared(wheel.name, recorded):
                    # It is the large one, and the wheels that need it may come later.
                    self._shared[path] = wheel, recorded
                    self._stack.enter_context(held.pop_all())
                plan = self._plan(reader, wheel, recorded)
                partner = shared_wheel_of(path, recorded, others)
                judgement = check_wheel(
                    wheel,
                    recorded,
                    self._catalog(plan) if plan else None,
                    shared=self._read_shared(partner) if partner else None,
                    isa_level=self._isa_level,
                )
        except XpusdkError as error:
            return CheckedWheel(path, problems=(error,))
        for note in judgement.notes:
            self._config.report(note)
        return CheckedWheel(
            path=path,
            problems=tuple(judgement.problems),
            distro=plan.selection.distro if plan else None,
            features=tuple(sorted(plan.selection.features)) if plan else (),
            earned_tag=judgement.tag.tag if judgement.tag else None,
            tag_reason=judgement.tag.reason if judgement.tag else None,
        )

    def _plan(
        self, reader: WheelReader, wheel: Wheel, recorded: sbom.Recorded | None
    ) -> Plan | None:
        """What the wheel's SDK is compared with, if anything."""
        plan, report = self._tree_plan, self._config.report
        if self._lockfile:
            plan = recorded_plan(
                self._lockfile, self._config, recorded.selection if recorded else None
            )
        if plan and (recorded or not is_unrelated(wheel, plan)):
            plan.require_layout()
            return plan
        if plan := plan_of_wheel(reader, report):
            require_selection(plan.selection, self._config, wheel.path)
        elif recorded:
            report(Note(f"{wheel.path.name} has no recipe, so only a lockfile can tell its SDK"))
        return plan

    def _catalog(self, plan: Plan) -> Catalog:
        if not any(each.sdk.plan == plan for each in self._catalogs):
            self._catalogs.append(Catalog(self._client.resolve(plan)))
        return next(each for each in self._catalogs if each.sdk.plan == plan)

    def _read_shared(self, path: Path) -> tuple[Wheel, sbom.Recorded | None]:
        if path not in self._shared:
            reader = self._stack.enter_context(open_wheel(path))
            self._shared[path] = _read(reader, self._client.store.new_folder())
        return self._shared[path]


def _read(reader: WheelReader, scratch: Path) -> tuple[Wheel, sbom.Recorded | None]:
    return read_with_second_opinion(reader, scratch), sbom.of_wheel(reader)
