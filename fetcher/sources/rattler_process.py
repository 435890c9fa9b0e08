"""Solve with py-rattler. The only module that knows it, and its API moves.

It is a process of its own, because rattler's threads can crash Python as it exits. It reads a task
as JSON on stdin, and writes JSON on stdout. It makes no connection: its channels are files.
"""

from __future__ import annotations

import asyncio
import json
import os
import re
import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import rattler
from rattler import RepoDataRecord, exceptions

from xpusdk.lockfile.names import file_name_of, package_name

# The keys are those that `_stated` in conda.py gives.
Wanted = Mapping[str, Any]
Records = dict[str, RepoDataRecord]
# With this constraint, a build says that it is the one without that package.
_NEVER = re.compile(r"^(\S+) <0(?:\.0)*a0$")


def _name(spec: str) -> str:
    name = rattler.MatchSpec(spec).name
    return str(getattr(name, "normalized", name))


def _sources(task: Mapping[str, Any]) -> list[rattler.SparseRepoData]:
    return [
        rattler.SparseRepoData(rattler.Channel(channel), subdir, file)
        for channel, subdir, file in task["repodata"]
    ]


class _Solver:
    """The components of one prefix, and the packages that they can get."""

    def __init__(self, task: Mapping[str, Any]) -> None:
        self.wanted: list[Wanted] = task["wanted"]
        self._sources = _sources(task)
        self._channels = [channel for channel, _, _ in task["repodata"]]
        self._virtual = [
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), rattler.BuildString(build)
            )
            for name, version, build in task["virtual"]
        ]
        locked = self._records_at({url for each in self.wanted for url in each["locked"]})
        locked |= {url: _record(url, index) for url, index in task["unlisted"].items()}
        self.missing = sorted({u for each in self.wanted for u in each["locked"]} - locked.keys())
        self._locked = locked
        self._held: list[str] = task["held"]

    def solve(self) -> Records:
        """Return the packages, without those that a channel also builds their users without."""
        records = self._fitting()
        for name in self._optional(records):
            others = {key: each for key, each in records.items() if key != name}
            with suppress(exceptions.SolverError):
                specs = [spec for each in self.wanted for spec in self._specs(each)]
                specs += map(_exactly, others.values())
                lean = self._attempt(specs, is_pinned=True, without=name)
                if lean.keys() <= others.keys():
                    records = lean
        return records

    def _optional(self, records: Records) -> list[str]:
        """The new packages that another build of one of their users rules out."""
        builds = (
            build
            for name, record in records.items()
            for source in self._sources
            for build in source.load_records(rattler.PackageName(name))
            if build.version == record.version
        )
        ruled_out = {name for b in builds for c in b.constrains for name in _NEVER.findall(c)}
        return sorted(n for n in ruled_out & records.keys() if records[n].url not in self._locked)

    def _fitting(self) -> Records:
        """What is new gets its newest version. The rest moves only as far as that demands."""
        kept = [each for each in self.wanted if each["locked"]]
        new = [each for each in self.wanted if not each["locked"]]
        loose = [spec for each in (*new, *kept) for spec in self._specs(each)]
        if not kept:
            return self._attempt(loose)
        with suppress(exceptions.SolverError):
            firm = (each for each in (*new, *kept) if not each["is_movable"] or each in new)
            best = self._attempt([spec for each in firm for spec in self._specs(each)])
            newest = [_exactly(best[_name(each["specs"][0])]) for each in new]
            staying = [_exactly(self._locked[each["locked"][0]]) for each in kept]
            for specs, is_pinned in (
                ([*newest, *staying], True),
                ([*newest, *staying], False),
                (newest, False),
            ):
                with suppress(exceptions.SolverError):
                    return self._attempt([*loose, *specs], is_pinned=is_pinned)
        return self._attempt(loose)

    def versions(self, name: str) -> list[str]:
        """Return the versions of a package in all channels, the newest last."""
        found = (
            r.version
            for each in self._sources
            for r in each.load_records(rattler.PackageName(name))
        )
        return list(dict.fromkeys(map(str, sorted(found))))

    def _specs(self, wanted: Wanted) -> list[str]:
        name = _name(wanted["specs"][0])
        specs = list(wanted["specs"])
        if wanted["version"] and not wanted["is_movable"]:
            specs.append(f"{name} =={wanted['version']}")
        if wanted["at_least"]:
            specs.append(f"{name} >={wanted['at_least']}")
        offering = [
            channel
            for channel, source in zip(self._channels, self._sources, strict=True)
            if source.load_records(rattler.PackageName(name))
        ]
        # A namesake in another component's channel must not take its place.
        own = next((each for each in wanted["channels"] if each in offering), None)
        is_open = not (wanted["locked"] or rattler.MatchSpec(wanted["specs"][0]).channel)
        if offering and offering[0] != own and is_open:
            if own is None:
                raise _NotInItsChannelsError(name)
            specs.append(f"{own}::{name}")
        return specs

    def _attempt(
        self, specs: Sequence[str], *, is_pinned: bool = False, without: str = ""
    ) -> Records:
        locked = self._preferred()
        if is_pinned:
            pinned, locked = locked, {}
        else:
            pinned = {self._locked[url].name.normalized: self._locked[url] for url in self._held}
        records = asyncio.run(
            rattler.solve_with_sparse_repodata(
                [rattler.MatchSpec(each) for each in specs],
                self._sources,
                locked_packages=[locked[name] for name in sorted(locked.keys() - pinned.keys())],
                pinned_packages=list(pinned.values()),
                virtual_packages=self._virtual,
                constraints=[rattler.MatchSpec(f"{without} <0.0a0")] if without else [],
            )
        )
        return {each.name.normalized: each for each in records}

    def _preferred(self) -> Records:
        """Of two builds of one package, the one that a component names wins, or else the newer."""
        named = {*self._held} or {each["locked"][0] for each in self.wanted if each["locked"]}
        ranked = sorted(
            self._locked.values(), key=lambda r: (r.url in named, r.version, r.build_number, r.url)
        )
        return {each.name.normalized: each for each in ranked}

    def _records_at(self, urls: Collection[str]) -> dict[str, RepoDataRecord]:
        names = {package_name(url).name for url in urls}
        listed = (
            record
            for source in self._sources
            for name in names
            for record in source.load_records(rattler.PackageName(name))
        )
        by_url = {unquote(each.url): each for each in listed}
        return {url: by_url[unquote(url)] for url in urls if unquote(url) in by_url}


class _NotInItsChannelsError(Exception):
    """Only the channels of other components have a package of this name."""


def _exactly(record: RepoDataRecord) -> str:
    return f"{record.name.normalized} =={record.version}"


def _record(url: str, index: Mapping[str, Any]) -> RepoDataRecord:
    """A pinned package that its channel no longer lists."""
    record = rattler.PackageRecord(
        *(index["name"], index["version"], rattler.BuildString(index["build"])),
        build_number=index.get("build_number", 0),
        subdir=index.get("subdir", "noarch"),
        depends=index.get("depends"),
        constrains=index.get("constrains"),
        extra_depends=index.get("extra_depends"),
    )
    return RepoDataRecord(record, file_name_of(url), url, f"{url.rsplit('/', 2)[0]}/")


def _closure(records: Records, wanted: Wanted) -> list[RepoDataRecord]:
    """The package that was asked for, and then all that it needs by name."""
    names = list(dict.fromkeys(map(_name, wanted["specs"])))
    # Packages with headers need Python for their scripts, and a build has a Python of its own.
    skipped = ["python"] if wanted["is_copied"] and len(names) > 1 else []
    for spec in (specs := list(wanted["specs"])):
        for needed in _needs(records[_name(spec)], spec):
            if needed not in specs and (name := _name(needed)) in records and name not in skipped:
                specs.append(needed)
    names = list(dict.fromkeys(map(_name, specs)))
    return [records[name] for name in (names[0], *sorted(names[1:]))]


def _needs(record: RepoDataRecord, spec: str) -> list[str]:
    """A package's dependencies, with those of the extras that the spec asks for, as in CEP 44."""
    extras = rattler.MatchSpec(spec).extras or ()
    return [*record.depends, *(each for e in extras for each in record.extra_depends.get(e, ()))]


def _solve(task: Mapping[str, Any]) -> dict[str, object]:
    solver = _Solver(task)
    if solver.missing:
        return {"missing": solver.missing}
    try:
        records = solver.solve()
    except _NotInItsChannelsError as error:
        return {"unsolvable": "", "versions": {str(error): []}}
    except exceptions.SolverError as error:
        names = (_name(s) for each in solver.wanted if not each["locked"] for s in each["specs"])
        return {"unsolvable": str(error), "versions": {n: solver.versions(n) for n in names}}
    asked = (_name(spec) for each in solver.wanted for spec in each["specs"])
    if virtual := [name for name in asked if name not in records]:
        return {"unsolvable": "", "versions": {virtual[0]: []}}
    closures = [_closure(records, each) for each in solver.wanted]
    return {
        "packages": [[[r.url, r.sha256 and r.sha256.hex()] for r in each] for each in closures],
        "is_newer": [
            bool(each["at_least"]) and main.version > rattler.Version(each["at_least"])
            for each, (main, *_) in zip(solver.wanted, closures, strict=True)
        ],
    }


def _list(task: Mapping[str, Any]) -> dict[str, object]:
    sources = _sources(task)
    if task["list"] == "names":
        return {"names": sorted({name for each in sources for name in each.package_names()})}
    rows = []
    for name in task["names"]:
        builds = (each.load_records(rattler.PackageName(name)) for each in sources)
        if first := next(filter(None, builds), None):
            best = max(first, key=lambda each: (each.version, each.build_number, each.url))
            sha256, depends = best.sha256 and best.sha256.hex(), [*map(_name, best.depends)]
            rows.append([name, best.url, sha256, best.size or 0, depends, best.noarch.python])
    return {"newest": rows}


def _answer(task: Mapping[str, Any]) -> dict[str, object]:
    if "channel" in task:
        return {"url": rattler.Channel(task["channel"]).base_url}
    try:
        if "channel_of" in task:
            channel = rattler.MatchSpec(task["channel_of"]).channel
            return {"url": channel and channel.base_url.rstrip("/")}
        return _list(task) if "list" in task else _solve(task)
    except (exceptions.InvalidMatchSpecError, exceptions.InvalidVersionError) as error:
        return {"invalid": str(error)}
    except Exception as error:  # It has no base class for the faults of a channel's files.
        return {"malformed": str(error)}


def main() -> None:
    """Answer one task, and end the process without Python's clean-up."""
    json.dump(_answer(json.load(sys.stdin)), sys.stdout)
    sys.stdout.flush()
    os._exit(0)
