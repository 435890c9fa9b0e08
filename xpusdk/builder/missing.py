"""Say what a failed build lacks, and which conda package has it."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from posixpath import dirname

from xpusdk.errors import XpusdkError
from xpusdk.fetcher.client import Client
from xpusdk.lockfile import write
from xpusdk.lockfile.model import Lockfile, Request
from xpusdk.lockfile.plan import Plan
from xpusdk.lockfile.sources.conda import Conda
from xpusdk.sdk.build_needs import BuildNeed, NeedKind, by_package
from xpusdk.sdk.conda import merged_prefix
from xpusdk.sdk.tree import Tree

_NAME = r"(\w[\w.+-]{0,80})"
# In the words of GCC, Clang, ld, pkg-config, Meson, CMake, shells, setuptools and Python.
_COMPLAINTS: tuple[tuple[NeedKind, str], ...] = (
    ("header", r"fatal error: '?(\w[\w./+-]{0,200})(?:: No such file|' file not found)"),
    ("library", rf"(?:cannot|unable to) find (?:library )?-l{_NAME}"),
    ("library", rf"ERROR: .* library '{_NAME}' not found"),
    ("module", rf"Package '?{_NAME}'?(?:, required by .*,| was) not found"),
    ("module", rf"No package '{_NAME}' found"),
    ("module", rf'ERROR: Dependency "{_NAME}" not found'),
    ("module", rf"Command '\['\S*pkg-config', .*'{_NAME}'\]' returned non-zero"),
    ("module", rf"Could NOT find {_NAME}"),
    ("program", rf": {_NAME}: (?:command )?not found"),
    ("program", rf"(?:Program|command) '{_NAME}' (?:not found|failed: No such file)"),
    ("program", rf"[Cc]ould not find (?:the )?{_NAME} (?:executable|program)"),
    ("program", r"FileNotFoundError: .*: '(\w[\w+-]{0,80})'"),
)
# What goes wrong with pinned tools, and the way out. An earlier one can cause a later one.
_MISFITS = {
    r"_wrap\.c\w*:.* error: .*\bPy(Int|String)_[A-Z]": (
        "From version 4.5 on, SWIG does not define the names of Python 2: pin SWIG 4.4, as with "
        "`xpusdk bump swig=4.4`"
    ),
    r": error: .* \[-W(implicit-[\w-]+|incompatible-pointer-types|int-conversion)\]": (
        "From version 14 on, GCC refuses such C: run `xpusdk bump toolchain=13`"
    ),
    r"libpython3[\w.]*\.so\S*: undefined reference to .*@GLIBC_": (
        "The build links a program with this machine's Python, which needs a newer glibc than the "
        "toolchain has: set LDFLAGS=-Wl,--allow-shlib-undefined"
    ),
}
# A build may go on without the earlier ones.
_LAST_NEEDS = 4
_PIN_IT = (
    "If the build lacks a header or a library, pin the package that has it with `xpusdk add`. For "
    "a program, give --tool too. If the build looks for a pinned file through a variable, "
    "set that with `env` under [[uses]]"
)


def needs_in(line: str) -> Iterator[BuildNeed]:
    """Yield what a line of a build's log says is missing."""
    for kind, pattern in _COMPLAINTS:
        if found := re.search(pattern, line):
            # CMake spells the names of packages in its own way.
            yield BuildNeed(kind, found[1].lower() if "NOT" in pattern else found[1])


def is_clue(line: str) -> bool:
    """Return whether a line of a build's log may explain a failure."""
    return any(needs_in(line)) or misfit_in([line]) is not None


def way_out(client: Client, lockfile: Lockfile, plan: Plan, clues: Sequence[str]) -> str:
    """Return the hint for a failed build, whose log has these lines."""
    needs = list(dict.fromkeys(n for line in reversed(clues) for n in needs_in(line)))[:_LAST_NEEDS]
    misfit = misfit_in(clues) if plan.toolchain else None
    sentences = [misfit] if misfit else []
    # Offline, or without the solver, the build's own error must still come through.
    with suppress(XpusdkError):
        packages = [each for each in plan.copied.values() if each.source.is_prefix]
        contents = client.contents_of(packages, "the SDK")
        prefix = merged_prefix(contents)
        sentences += filter(None, (_among_pinned(need, prefix, plan) for need in needs))
        absent = [need for need in needs if not need.path_in(prefix)]
        if absent and (request := _conda_request(lockfile, plan)):
            sentences += _in_the_channel(client, request, absent, by_package(contents))
    return ". ".join(["-v shows the whole log", *(sentences or [_PIN_IT])])


def misfit_in(lines: Sequence[str]) -> str | None:
    """Return the way out, if a log shows that a pinned tool does not suit the project."""
    for pattern, sentence in _MISFITS.items():
        if any(re.search(pattern, line) for line in lines):
            return sentence
    return None


def _among_pinned(need: BuildNeed, prefix: Tree, plan: Plan) -> str | None:
    """The edit that lets a build find a file which a pinned package has."""
    if (path := need.path_in(prefix)) is None:
        return None
    folder = path.removesuffix(f"/{need.name}") if need.kind == "header" else dirname(path)
    if need.kind == "program":
        component = prefix.entries[prefix.locate(path) or path].component.partition("/")[0]
        step = f"component = {write.value(component)} and copy = {write.value({path: 'bin'})}"
        return f"A pinned package has {path}: add [[steps]] with {step}"
    if need.kind == "header" and folder not in plan.usage.include_dirs:
        return f'{need} is in {folder}: add "{folder}" to `include-dirs` under [[uses]]'
    if need.kind == "library" and folder not in plan.library_dirs:
        return f'{need} is in {folder}: add "{folder}" to `library-dirs`'
    return None


def _conda_request(lockfile: Lockfile, plan: Plan) -> Request | None:
    """No channel is asked that the lockfile does not use."""
    archives = (*plan.copied.values(), *plan.tools.values())
    owners = (lockfile.components.get(each.owner) for each in archives if each.source.is_prefix)
    return next((each.requests[plan.arch] for each in owners if each), None)


def _in_the_channel(
    client: Client, request: Request, needs: Sequence[BuildNeed], pinned: Mapping[str, Tree]
) -> Iterator[str]:
    from xpusdk.fetcher.sources.suppliers import suppliers

    assert isinstance(request.source, Conda)
    channels = [word for each in request.source.indexes for word in ("--channel", each)]
    for name, need in suppliers(client, request, needs, pinned).items():
        command = ["xpusdk", "add", re.sub(r"[^\w-]", "-", name), f"conda:{name}", *channels]
        if need.kind == "program" and "config" not in need.name:
            command.append("--tool")
        yield f"The conda package {name} has {need}: run `{shlex.join(command)}`"
