"""Find conda packages and all that they need, with one version of each package in an SDK."""

from __future__ import annotations

import json
import re
import subprocess
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

from xpusdk.errors import XpusdkError
from xpusdk.events import Note
from xpusdk.fetcher.client import Client
from xpusdk.fetcher.sources.channels import Repodata, repodata_of
from xpusdk.fetcher.sources.finder import NARROWING_HINT, Newer, Packages, Scope
from xpusdk.fetcher.sources.versions import newest_in_common
from xpusdk.lockfile.model import Host, Lockfile, Request
from xpusdk.lockfile.names import package_name
from xpusdk.lockfile.plan import archives_by_url, version_of
from xpusdk.lockfile.prefixes import prefixes
from xpusdk.lockfile.sources.conda import SUBDIRS, Conda
from xpusdk.sdk.conda import index_of
from xpusdk.text import dotted
from xpusdk.urls import printable_url

DEFAULT_CHANNEL = "conda-forge"
_SHOWN_VERSIONS = 10
_SHOWN_LINES = 12


class Wanted(NamedTuple):
    """One component of a solve."""

    request: Request
    # The packages that it has now, which it keeps if it can. A new one has none.
    locked: tuple[str, ...] = ()
    is_movable: bool = False
    at_least: str = ""

    @property
    def source(self) -> Conda:
        """Its spec and its channels."""
        assert isinstance(self.request.source, Conda)
        return self.request.source


class _Found(NamedTuple):
    """What one component gets."""

    packages: Packages
    # Than its `at_least`.
    is_newer: bool

    @property
    def version(self) -> str:
        return package_name(next(iter(self.packages))).version


class Listed(NamedTuple):
    """One build of a package, as its channel lists it."""

    name: str
    url: str
    sha256: str | None
    size: int
    # The names of the packages that it needs.
    depends: Sequence[str]
    is_pure_python: bool


class _UnsolvableError(XpusdkError):
    """The channels were read, and no set of their packages fits."""


def solve(
    client: Client, lockfile: Lockfile, requests: Sequence[Request], movable: Collection[str]
) -> dict[str, Packages]:
    """Return each component's packages, with the one that was asked for first."""
    wanted = [_as_it_is(lockfile, each, movable) for each in requests]
    return {name: each.packages for name, each in _solve_all(client, lockfile, wanted).items()}


def newer(client: Client, lockfile: Lockfile, name: str, scope: Scope) -> Newer | None:
    """Return the newest version that its request and the other components allow."""
    if not version_of(lockfile, name, scope.selection):
        return None
    versions = []
    for request in lockfile.solved_requests(name):
        _repodata(client, Wanted(request))
        joint = _sharing_a_prefix(lockfile, request)
        found = _newest(client, lockfile, joint, scope.components)[name]
        if not found.is_newer and len(joint) > 1:
            alone = _newest(client, lockfile, (request,), (name,))[name]
            if alone.is_newer:
                text = f"{name} {alone.version} exists, but the other conda components rule it out"
                client.report(Note(text))
        versions.append(found.version if found.is_newer else None)
    return newest_in_common(versions)


def package_names(client: Client, request: Request) -> list[str]:
    """Return the name of every package in the request's channels."""
    task = {"repodata": _repodata(client, Wanted(request)), "list": "names"}
    return list(client.once(str(task), lambda: _ask(task)).get("names", ()))


def newest_of(client: Client, request: Request, names: Collection[str]) -> dict[str, Listed]:
    """Return the newest build of each of these packages that the request's channels have."""
    if not names:
        return {}
    task = {"repodata": _repodata(client, Wanted(request)), "list": "newest", "names": [*names]}
    return {each[0]: Listed(*each) for each in _ask(task).get("newest", ())}


def _as_it_is(lockfile: Lockfile, request: Request, movable: Collection[str]) -> Wanted:
    solution = lockfile.solution_for(request)
    # One that has no solution yet is tried with the version that it states.
    is_movable = solution is not None and request.component in movable
    return Wanted(request, solution.urls if solution else (), is_movable)


def _sharing_a_prefix(lockfile: Lockfile, request: Request) -> tuple[Request, ...]:
    members = dict.fromkeys(r for each in prefixes(lockfile, request.host.arch) for r in each)
    return tuple(filter(lockfile.solution_for, members)) if request in members else (request,)


def _newest(
    client: Client, lockfile: Lockfile, requests: tuple[Request, ...], names: Collection[str]
) -> dict[str, _Found]:
    """The newest versions that the named components can have together."""
    movable = [name for name, each in lockfile.components.items() if each.is_movable]

    def wanted(request: Request) -> Wanted:
        now = _as_it_is(lockfile, request, movable)
        at_least = package_name(now.locked[0]).version
        if request.component in names and _is_readable(client, now):
            return Wanted(
                request._replace(source=now.source.widened(), version=""), at_least=at_least
            )
        return now._replace(at_least=at_least)

    asked = tuple(map(wanted, requests))
    return client.once(asked, lambda: _solve_all(client, lockfile, asked))


def _solve_all(client: Client, lockfile: Lockfile, wanted: Sequence[Wanted]) -> dict[str, _Found]:
    """All at once if that can be. Otherwise those that no selection uses together may differ."""
    by_name = {each.request.component: each for each in wanted}
    used = (
        frozenset(each.component for each in prefix).intersection(by_name)
        for prefix in prefixes(lockfile, wanted[0].request.host.arch)
    )
    groups = [sorted(each) for each in dict.fromkeys(used) if each] or [sorted(by_name)]
    if len({each.request.host for each in wanted}) == 1:
        try:
            return _solve(client, lockfile, sorted(wanted, key=lambda each: each.request.component))
        except _UnsolvableError:
            if sorted(by_name) in groups:
                raise
    found: dict[str, _Found] = {}
    # What is solved for the oldest driver also suits the newer ones.
    groups.sort(key=lambda names: (_host(by_name[n] for n in names).cuda, -len(names)))
    for names in groups:
        settled = {name: tuple(found[name].packages) for name in names if name in found}
        members = [by_name[n]._replace(locked=settled.get(n, by_name[n].locked)) for n in names]
        held = [url for urls in settled.values() for url in urls]
        found = _solve(client, lockfile, members, held) | found
    return found


def _host(wanted: Iterable[Wanted]) -> Host:
    return max(each.request.host for each in wanted)


def _solve(
    client: Client, lockfile: Lockfile, wanted: Sequence[Wanted], held: Sequence[str] = ()
) -> dict[str, _Found]:
    """One prefix. The packages at the URLs in `held` must stay."""
    host = _host(wanted)
    # A component that stays as it is needs no channel.
    asking = [each for each in wanted if not each.locked or _is_readable(client, each)]
    # A channel that someone has named comes before the default one.
    asking.sort(key=lambda each: not each.source.indexes)
    repodata = dict.fromkeys(part for each in asking for part in _repodata(client, each))
    task = {
        "wanted": [_stated(client, lockfile, each) for each in wanted],
        "repodata": _by_priority(client, asking, repodata),
        "virtual": _virtual_packages(host),
        "held": held,
        "unlisted": {},
    }
    reply = _ask(task)
    if "missing" in reply:
        archives = archives_by_url(lockfile, lockfile.distros)
        indexes = {url: index_of(client.contents(archives[url])) for url in reply["missing"]}
        reply = _ask({**task, "unlisted": indexes})
    if "packages" not in reply:
        raise _failure(wanted, reply)
    answers = zip(wanted, reply["packages"], reply["is_newer"], strict=True)
    return {
        each.request.component: _Found(dict(urls), is_newer) for each, urls, is_newer in answers
    }


def _stated(client: Client, lockfile: Lockfile, wanted: Wanted) -> dict[str, object]:
    return {
        "specs": wanted.source.specs(wanted.request.host),
        "channels": _channels(client, wanted),
        "version": wanted.request.version,
        "locked": wanted.locked,
        "is_movable": wanted.is_movable,
        "at_least": wanted.at_least,
        "is_copied": lockfile.components[wanted.request.component].role.is_copied,
    }


def _virtual_packages(host: Host) -> list[tuple[str, str, str]]:
    """The CPU is the architecture's baseline, as in CEP 30."""
    packages = [
        ("__glibc", dotted(host.glibc), "0"),
        ("__linux", "5.10", "0"),
        ("__unix", "0", "0"),
        ("__archspec", "1", host.arch),
    ]
    return [*packages, ("__cuda", dotted(host.cuda), "0")] if host.cuda else packages


def _channels(client: Client, wanted: Wanted) -> list[str]:
    def url(channel: str) -> str:
        if "://" in channel:
            return channel
        return str(client.once(channel, lambda: _ask({"channel": channel})["url"]))

    stated = [url(each).rstrip("/") for each in wanted.source.indexes or [DEFAULT_CHANNEL]]
    specs = (wanted.source.spec, *wanted.source.also)
    named = (_channel_of(client, spec, stated) for spec in specs)
    return list(dict.fromkeys([*stated, *filter(None, named)]))


def _channel_of(client: Client, spec: str, stated: Collection[str]) -> str | None:
    """The channel in a spec such as bioconda::htslib. As with conda, it is read too."""
    if not re.search(r"::|\bchannel *=", spec):
        return None
    url: str | None = client.once(("channel", spec), lambda: _ask({"channel_of": spec}).get("url"))
    # Only the key `channel` keeps a login out of the lockfile, and makes a path lasting.
    if url and url not in stated and (re.search("^file:|[*]|/t/", url) or "://" in spec):
        raise XpusdkError(
            "the conda spec names another channel, and not by a plain name",
            expected=", ".join(map(printable_url, stated)),
            found=printable_url(url),
            hint="take the channel out of the spec, and give it with --channel or as `channel`",
        )
    return url


def _by_priority(
    client: Client, wanted: Sequence[Wanted], repodata: Iterable[Repodata]
) -> list[Repodata]:
    """A channel comes after every one that some component names before it."""
    order: list[str] = []
    for channels in (_channels(client, each) for each in wanted):
        for place, channel in enumerate(channels):
            if channel not in order:
                later = (order.index(each) for each in channels[place:] if each in order)
                order.insert(min(later, default=len(order)), channel)
    return sorted(repodata, key=lambda each: order.index(each.channel))


def _repodata(client: Client, wanted: Wanted) -> list[Repodata]:
    if (subdir := SUBDIRS.get(arch := wanted.request.host.arch)) is None:
        raise XpusdkError(f"conda has no packages for {arch}", hint=NARROWING_HINT)
    return [part for url in _channels(client, wanted) for part in repodata_of(client, url, subdir)]


def _is_readable(client: Client, wanted: Wanted) -> bool:
    try:
        return bool(_repodata(client, wanted))
    except XpusdkError:
        return False


def _ask(task: Mapping[str, object]) -> Any:
    if find_spec("rattler") is None:
        raise XpusdkError(
            "finding conda packages needs the extra `xpusdk[conda]`, which is not installed",
            hint="in xpusdk's checkout, run `pip install '.[conda]'`",
        )
    # Not `-m` alone, which would import from the current folder.
    module = f"{__package__}.rattler_process"
    start = f"import sys; sys.path[:] = {sys.path!a}; import {module} as solver; solver.main()"
    done = subprocess.run(
        [sys.executable, "-c", start], input=json.dumps(task), capture_output=True, errors="replace"
    )
    if done.returncode:
        raise XpusdkError("the conda solver failed", found=done.stderr.splitlines()[-_SHOWN_LINES:])
    return json.loads(done.stdout)


def _failure(wanted: Sequence[Wanted], reply: Mapping[str, Any]) -> XpusdkError:
    new = [each for each in wanted if not each.locked] or wanted
    if "invalid" in reply:
        specs = " or ".join(str(each.source) for each in new)
        return XpusdkError(f"{specs} is not a valid conda spec", found=reply["invalid"])
    if "malformed" in reply:
        found = reply["malformed"].splitlines()[:_SHOWN_LINES]
        return XpusdkError("a channel's repodata.json is malformed", found=found)
    versions: dict[str, list[str]] = reply["versions"]
    if unknown := [name for name, known in versions.items() if not known]:
        channels = dict.fromkeys(
            c for each in new for c in each.source.indexes or [DEFAULT_CHANNEL]
        )
        named = " or ".join(channels)
        return XpusdkError(
            f"the channel {named} has no package {unknown[0]} for {_host(new).arch}",
            hint="check the spelling. The packages of many libraries start with `lib`",
        )
    what = f"{' and '.join(str(each.request) for each in new)} cannot be solved"
    hint = "choose another version or glibc"
    if others := [each.request.component for each in wanted if each not in new]:
        what += f" together with {', '.join(others)}"
        hint += ", or bump the components together"
    if "__cuda" in reply["unsolvable"]:
        hint += ', or state the driver in the distro, as in cuda = "12.4"'
    if offers := [f"{_label(n)} {', '.join(v[-_SHOWN_VERSIONS:])}" for n, v in versions.items()]:
        hint += f". The newest in the channel: {'; '.join(offers)}"
    found = reply["unsolvable"].strip().splitlines()[:_SHOWN_LINES]
    return _UnsolvableError(what, found=found, hint=hint)


def _label(package: str) -> str:
    return re.sub(r"^sysroot_.*", "glibc", re.sub(r"^gxx_impl_.*", "GCC", package))
