"""The part of the proof that asks whether the wheel's code has a way to the libraries that ship."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from posixpath import basename

from xpusdk.assembler.generate.paths_module import lookups_of
from xpusdk.assembler.inventory import Inventory
from xpusdk.assembler.plan.python_code import (
    file_names_in,
    named_in,
    opens_libraries,
    python_sources,
    texts_in,
)
from xpusdk.assembler.proof.loading import Finding
from xpusdk.assembler.proof.other_copies import other_copies
from xpusdk.assembler.proof.requests import unanswered
from xpusdk.assembler.proof.verdict import Verdict, errors_among
from xpusdk.assembler.read.wheel import Wheel
from xpusdk.errors import XpusdkError
from xpusdk.events import Note, Report
from xpusdk.lockfile import write
from xpusdk.sdk.libraries import Library, library_stem
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.text import abridged

_NAMED = 3


def require_use(
    wheel: Wheel,
    sdk: ResolvedSdk,
    files: Inventory,
    verdict: Verdict,
    report: Report,
    *,
    may_only_carry: bool,
) -> None:
    """Fail if the pinned libraries would never run."""
    findings = unreached(wheel, sdk, files, verdict, may_only_carry=may_only_carry)
    if problems := errors_among(findings, report):
        raise XpusdkError("the wheel would not use the pinned library", problems=problems)


def unreached(
    wheel: Wheel,
    sdk: ResolvedSdk,
    files: Inventory,
    verdict: Verdict,
    *,
    may_only_carry: bool = False,
    is_hooked: bool = True,
) -> Iterator[Finding]:
    """Yield what keeps the wheel from its SDK. If it `is_hooked`, ctypes finds libraries by name.

    A library with a public name may still serve another package, so that gets only a warning.
    """
    if verdict.problems:
        return
    yield from other_copies(sdk, files)
    if sdk.plan.layout.library_module:
        return
    if is_hooked:
        yield from unanswered(wheel, sdk, files)
    if verdict.users:
        return
    shipped = {f.origin.value: path for path, f in files.items() if f.origin and f.role != "stub"}
    sources = dict(python_sources(wheel)) if is_hooked else {}
    if _is_opened_by_a_binary(sdk, files, shipped) or _is_named_in_python(sources, sdk, shipped):
        return
    declared = (sdk.catalog.canonical(sdk.libraries[name]) for name in sdk.declared)
    libraries = [each for each in dict.fromkeys(declared) if each.fingerprint in shipped]
    is_pure = not any(file.role == "own" and file.binary for file in files.values())
    if misses := list(_near_misses(sources, sdk, libraries)):
        yield from misses
    elif not (is_hooked and lookups_of(wheel, sdk, files).modules):
        private = [e for e in libraries if basename(shipped[e.fingerprint]) not in sdk.libraries]
        yield from _unused(sdk, [] if may_only_carry else private, is_pure=is_pure)


def _is_opened_by_a_binary(sdk: ResolvedSdk, files: Inventory, shipped: Mapping[str, str]) -> bool:
    own = (file.binary for file in files.values() if file.role == "own" and file.binary)
    opened = (each for binary in own for each in sdk.catalog.opened_by(binary).values())
    return any(each.fingerprint in shipped for each in opened)


def _is_named_in_python(
    sources: Mapping[str, bytes], sdk: ResolvedSdk, shipped: Mapping[str, str]
) -> bool:
    named = (each for source in sources.values() for each in named_in(source, sdk).values())
    return any(each.fingerprint in shipped for each in named)


def _near_misses(
    sources: Mapping[str, bytes], sdk: ResolvedSdk, libraries: list[Library]
) -> Iterator[XpusdkError]:
    """A name that differs only in a version may mean another ABI, so the wheel does not answer."""
    by_word = {_without_version(each.name): each for each in libraries}
    if any(b"find_library" in source for source in sources.values()):
        # One module may have the short name, and another one search for it.
        texts = {f"lib{text}.so" for source in sources.values() for text in texts_in(source)}
        if any(library_stem(each.name) in texts for each in libraries):
            return
    for module, source in sources.items():
        for name in sorted({*file_names_in(source)}) if opens_libraries(source) else []:
            if library := by_word.get(_without_version(name)):
                line = write.value({f"{sdk.plan.library_dirs[0]}/{name}": library.name})
                yield XpusdkError(
                    f"{module} asks for {name}, and the SDK has only {library.name}",
                    hint="pin the version that the project is made for. If this one fits, add "
                    f"`symlink = {line}` to its step",
                )


def _without_version(name: str) -> str:
    return re.sub(r"[-_.\d]*\.so$", "", library_stem(name))


def _unused(sdk: ResolvedSdk, private: list[Library], *, is_pure: bool) -> Iterator[Finding]:
    usage = sdk.usage
    if usage.dlopen:
        yield Note("nothing in the wheel links the SDK, so it is used only if it is dlopen'ed")
    elif not usage.libraries or any(map(sdk.is_static, usage.link)):
        return
    elif not private or usage.wheel_files:
        yield Note(
            "nothing in the wheel links the SDK. Compile against it first; or for ctypes and "
            "cffi, set `library-module` under [wheel]",
            "warning",
        )
    else:
        names = [each.name for each in private]
        cause = "the build has not found the library, or has taken another copy"
        if is_pure:
            cause = "the wheel has no binary. Its build may have skipped an optional extension"
        line = f"dlopen = {write.value({names[0]: []})}"
        yield XpusdkError(
            f"nothing in the wheel links or opens {abridged(names, _NAMED)}",
            hint=f"{cause}. If your code does open it, add `{line}` under [[uses]]. "
            "If it needs only the headers, remove `link` there",
        )
