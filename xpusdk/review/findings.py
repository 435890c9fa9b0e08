"""The result of a review."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from xpusdk.elf.symbols import demangled
from xpusdk.errors import XpusdkError
from xpusdk.text import from_raw

# Each level's kinds, most alarming first.
KINDS = {
    "alarm": ("bytes-changed", "contents-unchanged", "host-changed", "pins-lost"),
    "breaking": (
        *("library-removed", "symbols-removed", "soname-changed"),
        *("machine-changed", "needed-added", "floor-raised"),
    ),
    "change": (
        *("version-changed", "files-removed", "file-changed", "files-added", "library-added"),
        *("symbols-added", "libraries-rebuilt", "sizes", "pins-added", "recipe-changed"),
        "version-field",
    ),
}
_LEVELS = {kind: level for level, kinds in KINDS.items() for kind in kinds}
_RANKS = {kind: rank for rank, kind in enumerate(_LEVELS)}


class Observation(NamedTuple):
    kind: str
    # A component, library, file or field.
    subject: str
    summary: str
    details: tuple[str, ...] = ()
    # Mangled, and followed by @version where only that version is meant.
    symbols: tuple[bytes, ...] = ()


@dataclass(frozen=True)
class Finding:
    level: str
    kind: str
    subject: str
    summary: str
    # Empty if it concerns the lockfile as a whole.
    distros: tuple[str, ...]
    details: tuple[str, ...]
    symbols: tuple[bytes, ...]

    @property
    def length(self) -> int:
        return len(self.details) + len(self.symbols)

    def lines(self, limit: int | None) -> list[str]:
        return [*self.details[:limit], *map(readable, self.symbols[:limit])]


@dataclass(frozen=True)
class Break:
    """A file of the wheel that needs what the new SDK lacks."""

    file: str
    libraries: tuple[str, ...]
    symbols: tuple[bytes, ...]

    @property
    def length(self) -> int:
        return len(self.libraries) + len(self.symbols)

    def lines(self, limit: int | None) -> list[str]:
        return [*self.libraries, *map(readable, self.symbols[:limit])][:limit]


@dataclass(frozen=True)
class Review:
    findings: tuple[Finding, ...]
    # What could not be compared, and why.
    gaps: tuple[str, ...]
    against: str | None = None
    breaks: tuple[Break, ...] = ()
    error: XpusdkError | None = None

    @property
    def verdict(self) -> str:
        counts = {level: sum(each.level == level for each in self.findings) for level in KINDS}
        parts = [
            counted(counts[level], noun)
            for level, noun in zip(KINDS, ("alarm", "breaking change", "other change"), strict=True)
            if counts[level]
        ]
        sentences = [", ".join(parts) or "No changes"]
        if self.breaks:
            sentences.insert(0, f"Breaks {counted(len(self.breaks), 'file')} of the wheel")
        elif self.against:
            unknown = "The effect on the wheel is unknown"
            sentences.insert(0, unknown if self.error else "Removes nothing that the wheel uses")
        if self.gaps:
            sentences.append("Some contents were not compared")
        return ". ".join(sentences) + "."


def grouped(observations: Iterable[tuple[str | None, Observation]]) -> tuple[Finding, ...]:
    """One finding for all the distros that it is true of."""
    distros: dict[Observation, dict[str | None, None]] = {}
    for distro, observation in observations:
        distros.setdefault(observation, {})[distro] = None
    return tuple(
        Finding(_LEVELS[each.kind], *each[:3], tuple(filter(None, distros[each])), *each[3:])
        for each in sorted(distros, key=lambda each: (_RANKS[each.kind], each.subject))
    )


def readable(symbol: bytes) -> str:
    name, at, version = symbol.partition(b"@")
    return demangled(name) + from_raw(at + version)


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
