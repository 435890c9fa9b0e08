"""The whole proof, and its outcome."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from xpusdk.assembler.inventory import Inventory
from xpusdk.assembler.proof.loading import Graph, Missing, unfound_libraries, unusable_files
from xpusdk.assembler.proof.symbols import SymbolProof
from xpusdk.assembler.proof.tag import Earned, earned_tag
from xpusdk.assembler.vendoring import Catalog
from xpusdk.errors import XpusdkError
from xpusdk.events import Note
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
    catalog: Catalog,
    *,
    gone: Collection[str] = (),
    isa_level: int = 1,
    is_whole: bool = True,
) -> Verdict:
    """The shared wheel of a split is not whole: only with the other can it be shown to load."""
    graph = Graph(files, catalog, gone)
    symbols = SymbolProof(graph)
    findings = list(unusable_files(graph))
    if is_whole:
        findings += [*unfound_libraries(graph), *symbols.findings(), *_left_out(graph)]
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


def _left_out(graph: Graph) -> Iterator[Note]:
    """The loader knows nothing of these, so without them the first call fails."""
    catalog = graph.catalog
    shipped = {
        file.origin.value: path
        for path, file in graph.files.items()
        if file.origin and file.role == "library"
    }
    for library in graph.sdk.libraries.distinct.values():
        if path := shipped.get(library.entry.value):
            named = (catalog.named(name) for name in sorted(catalog.names_inside(library)))
            if absent := [each.name for each in named if each and each.entry.value not in shipped]:
                yield Note(
                    f"{path} probably dlopens {abridged(absent, _NAMED_IN_A_WARNING)}, left out of "
                    "the wheel: add what it uses to `vendor`, and remove the rest in a step",
                    "warning",
                )
