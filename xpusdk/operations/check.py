"""`xpusdk check`"""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from xpusdk.assembler.check.checker import Judgement, ReadWheel, check_wheel, is_unrelated
from xpusdk.assembler.check.neighbours import clashes, second_copies
from xpusdk.assembler.generate import sbom
from xpusdk.assembler.plan.split import is_shared, shared_wheel_of
from xpusdk.assembler.proof.tag import isa_level
from xpusdk.assembler.read.reader import WheelReader, open_wheel
from xpusdk.assembler.read.recipe import plan_of_wheel
from xpusdk.assembler.read.second_opinion import read_with_second_opinion
from xpusdk.assembler.read.wheel import Wheel
from xpusdk.errors import UsageError, XpusdkError, explained_os_errors, together
from xpusdk.events import Note
from xpusdk.fetcher.client import Client, open_client
from xpusdk.lockfile.plan import Plan
from xpusdk.lockfile.pythons import for_wheel
from xpusdk.lockfile.read import load, nearest_lockfile
from xpusdk.project import open_tree, recorded_plan, require_selection
from xpusdk.sdk.resolved import ResolvedSdk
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
    beside: Sequence[AnyPath] = (),
    strict: bool = False,
) -> CheckResult:
    """Return whether each wheel is whole, loads, and holds what the lockfile or its recipe pins.

    Each must also suit the wheels in `beside`. With `strict`, a warning is a problem.
    """
    if settings.overrides:
        raise UsageError("check compares only with the lockfile, so it cannot use an override")
    if not wheels:
        raise UsageError("there is no wheel to check")
    config, paths = Config(settings), [Path(path) for path in wheels]
    with open_client(config) as client, ExitStack() as stack:
        rules = _Rules(isa_level(allow_isa), [Path(path) for path in beside], strict)
        checker = _Checker(config, client, stack, tree, rules)
        checked = tuple(checker.check(path, paths) for path in paths)
    failures = [
        XpusdkError(f"{each.path.name} does not pass", problems=each.problems)
        for each in checked
        if each.problems
    ]
    return CheckResult(checked, together(f"{len(failures)} wheels do not pass", failures))


class _Rules(NamedTuple):
    """What the flags ask of every wheel."""

    isa_level: int
    beside: list[Path]
    strict: bool


class _Checker:
    """What the wheels of one call share: their SDKs, and the shared wheels of splits."""

    def __init__(
        self, config: Config, client: Client, stack: ExitStack, tree: AnyPath | None, rules: _Rules
    ) -> None:
        self._config = config
        self._client = client
        self._stack = stack
        self._rules = rules
        self._tree_plan = None if tree is None else open_tree(Path(tree), config)[1]
        path = config.settings.lockfile or nearest_lockfile(Path.cwd())
        self._lockfile = load(Path(path)) if path and tree is None else None
        self._sdks: list[ResolvedSdk] = []
        self._kept: dict[Path, ReadWheel] = {}
        self._neighbours = [half for each in rules.beside for half in self._halves(each)]

    def check(self, path: Path, others: Sequence[Path]) -> CheckedWheel:
        """Return the outcome for one wheel. Its shared wheel may be among `others`."""
        try:
            with explained_os_errors():
                plan, judgement = self._judged(path, others)
        except XpusdkError as error:
            return CheckedWheel(path, problems=(error,))
        problems = list(judgement.problems)
        for note in judgement.notes:
            if self._rules.strict and note.level == "warning":
                problems.append(XpusdkError(f"warning: {note.text}"))
            else:
                self._config.report(note)
        return CheckedWheel(
            path=path,
            problems=tuple(problems),
            distro=plan.selection.distro if plan else None,
            features=tuple(sorted(plan.selection.features)) if plan else (),
            earned_tag=judgement.tag.tag if judgement.tag else None,
            tag_reason=judgement.tag.reason if judgement.tag else None,
        )

    def _judged(self, path: Path, others: Sequence[Path]) -> tuple[Plan | None, Judgement]:
        scratch = self._client.store.new_folder()
        with ExitStack() as held:
            held.callback(shutil.rmtree, scratch)
            reader = held.enter_context(open_wheel(path))
            read = self._kept.get(path) or _read(reader, scratch)
            if is_shared(read.wheel.name, read.recorded):
                # It is the large one, and the wheels that need it may come later.
                self._kept[path] = read
                self._stack.enter_context(held.pop_all())
            plan = self._plan(reader, *read)
            if plan and not (read.recorded and read.recorded.shared):
                plan = for_wheel(plan, path.name)
            partner = shared_wheel_of(path, read.recorded, others)
            shared = self._read_and_keep(partner) if partner else None
            sdk, level = self._sdk(plan) if plan else None, self._rules.isa_level
            judgement = check_wheel(read, sdk, scratch, shared=shared, isa_level=level)
            halves = [half.wheel for half in (read, shared) if half]
            for half in halves:
                judgement.problems.extend(self._clashes(half))
            if sdk:
                for other in self._neighbours:
                    judgement.notes.extend(second_copies(halves, other, sdk))
            return plan, judgement

    def _clashes(self, wheel: Wheel) -> Iterator[XpusdkError]:
        for other in self._neighbours:
            if not os.path.samefile(other.path, wheel.path):
                yield from clashes(wheel, other)

    def _halves(self, path: Path) -> list[Wheel]:
        """A neighbour, and its shared wheel if it has one."""
        wheel, recorded = self._read_and_keep(path)
        partner = shared_wheel_of(path, recorded, self._rules.beside)
        is_new = partner is not None and partner not in self._rules.beside
        return [wheel, self._read_and_keep(partner).wheel] if partner and is_new else [wheel]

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

    def _sdk(self, plan: Plan) -> ResolvedSdk:
        if not any(each.plan == plan for each in self._sdks):
            self._sdks.append(self._client.resolve(plan))
        return next(each for each in self._sdks if each.plan == plan)

    def _read_and_keep(self, path: Path) -> ReadWheel:
        if path not in self._kept:
            reader = self._stack.enter_context(open_wheel(path))
            self._kept[path] = _read(reader, self._client.store.new_folder())
        return self._kept[path]


def _read(reader: WheelReader, scratch: Path) -> ReadWheel:
    return ReadWheel(read_with_second_opinion(reader, scratch), sbom.of_wheel(reader))
