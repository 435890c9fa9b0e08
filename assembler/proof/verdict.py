"""The whole proof, and its outcome."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Iterator
from posixpath import basename
from typing import NamedTuple

from xpusdk.assembler.inventory import Inventory
from xpusdk.assembler.proof.build_flags import harmful_flags
from xpusdk.assembler.proof.loading import (
    Finding,
    Graph,
    Missing,
    static_tls,
    unfound_libraries,
    unusable_files,
)
from xpusdk.assembler.proof.pythons import python_findings
from xpusdk.assembler.proof.symbols import SymbolProof
from xpusdk.assembler.proof.tag import Earned, earned_tag
from xpusdk.assembler.read.wheel import Wheel
from xpusdk.errors import XpusdkError
from xpusdk.events import Note, Report
from xpusdk.sdk.libraries import library_stem
from xpusdk.sdk.manylinux import is_tied_to_the_host, other_users
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.text import abridged

_NAMED_IN_A_WARNING = 5


class Verdict(NamedTuple):
    """Whether a wheel loads, and where."""

    problems: list[XpusdkError]
    notes: list[Note]
    tag: Earned
    # The wheel's own binaries that load the SDK.
    users: list[str]
    # All that is not found, whether it is a problem or may come from outside.
    missing: list[Missing]


def prove(
    files: Inventory,
    sdk: ResolvedSdk,
    *,
    gone: Collection[str] = (),
    isa_level: int = 1,
    is_whole: bool = True,
    wheel: Wheel | None = None,
) -> Verdict:
    """Return the verdict. A split's shared wheel is not whole, so only its files are judged.

    With `wheel`, the files must also suit each Python that its name and metadata admit.
    """
    graph = Graph(files, sdk, gone)
    symbols = SymbolProof(graph)
    findings = [*unusable_files(graph), *_capturing_names(graph)]
    if is_whole:
        findings += [
            *unfound_libraries(graph),
            *symbols.findings(),
            *_left_out(graph),
            *static_tls(graph),
            *harmful_flags(graph, isa_level),
        ]
    if wheel:
        findings += python_findings(graph, wheel)
    return Verdict(
        problems=[finding for finding in findings if isinstance(finding, XpusdkError)],
        notes=[finding for finding in findings if isinstance(finding, Note)],
        tag=earned_tag(graph, symbols.floors, isa_level, is_whole=is_whole),
        users=graph.users,
        missing=[
            *(Missing(need.path, library=need.name) for need in graph.outside),
            *symbols.missing,
        ],
    )


def errors_among(findings: Iterable[Finding], report: Report) -> list[XpusdkError]:
    """Report the notes, and return the rest."""
    errors = []
    for finding in findings:
        if isinstance(finding, Note):
            report(finding)
        else:
            errors.append(finding)
    return errors


def _left_out(graph: Graph) -> Iterator[Note]:
    """The loader knows nothing of these, so without them the first call fails."""
    shipped = {
        file.origin.value: path
        for path, file in graph.files.items()
        if file.origin and file.role == "library"
    }
    for library in graph.sdk.libraries.distinct.values():
        if not (path := shipped.get(library.fingerprint)):
            continue
        opened = {each.name: each for each in graph.sdk.catalog.opened_by(library.binary).values()}
        absent = (name for name, each in opened.items() if each.fingerprint not in shipped)
        if names := [n for n in absent if graph.resolver.resolve(None, n).server == "vendored"]:
            yield Note(
                f"{path} probably dlopens {abridged(names, _NAMED_IN_A_WARNING)}, left out of "
                "the wheel: `xpusdk wheel` adds what the selected features have",
                "warning",
            )


def _capturing_names(graph: Graph) -> Iterator[Note]:
    """The loader has one library of a name in a process, whichever package brought it."""
    for path, binary in graph.native.items():
        name = binary.soname or basename(path)
        if graph.files[path].role == "library" and (users := other_users(name, graph.arch)):
            glob = json.dumps(library_stem(name) + "*")
            way_out = f"To keep them apart, add to [[uses]]: private = [{glob}]"
            if is_tied_to_the_host(name):
                way_out = "Remove it from `link` and `vendor`, and the host's own is used"
            yield Note(
                f"{path} has the public name {name}, which {users} load too. The copy that is "
                f"loaded first then serves both. {way_out}",
                "warning",
            )
