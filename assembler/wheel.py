"""A wheel that has been read: its names, members and binaries, and where they install."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from xpusdk.assembler.member import Member, Span, inflated
from xpusdk.elf.binary import Binary
from xpusdk.errors import XpusdkError

MAX_TEXT_BYTES = 64 << 20
_IN_SITE = re.compile(r"^[^/]+\.data/(platlib|purelib)/")


class WheelName(NamedTuple):
    project: str
    version: str
    # Empty, or the one build tag.
    build: tuple[str, ...]
    python: str
    abi: str
    platform: str

    def __str__(self) -> str:
        return "-".join([self.project, self.version, *self.build, *self[3:]]) + ".whl"

    @property
    def tags(self) -> list[str]:
        return [
            f"{python}-{abi}-{platform}"
            for python in self.python.split(".")
            for abi in self.abi.split(".")
            for platform in self.platform.split(".")
        ]


class Spooled(NamedTuple):
    """An ELF member, inflated to a scratch file."""

    file: Path
    binary: Binary


def install_path(member: str) -> str:
    """Relative to site-packages. Members that install elsewhere keep their name."""
    return _IN_SITE.sub("", member)


def installs_outside_site(path: str) -> bool:
    return path.partition("/")[0].endswith(".data")


@dataclass(frozen=True)
class Wheel:
    path: Path
    name: WheelName
    dist_info: str
    # By name, without RECORD and its signatures.
    members: Mapping[str, Member]
    # By install path.
    binaries: Mapping[str, Spooled]
    faults: tuple[XpusdkError, ...]
    notes: tuple[str, ...]

    @cached_property
    def installed(self) -> dict[str, str]:
        """The member that installs at each path."""
        return {install_path(name): name for name in self.members}

    @cached_property
    def _prefixes(self) -> dict[str, str]:
        pairs = sorted(self.installed.items(), reverse=True)
        return {path.partition("/")[0]: name.removesuffix(path) for path, name in pairs}

    def require_whole(self) -> None:
        if self.faults:
            raise XpusdkError("the wheel is damaged", where=self.path, problems=self.faults)

    def member_for(self, path: str) -> str:
        """A new file goes where its package is: purelib and platlib may be different folders."""
        return self.installed.get(path) or self._prefixes.get(path.partition("/")[0], "") + path

    def read(self, path: str) -> bytes | None:
        if path not in self.installed:
            return None
        member = self.members[self.installed[path]]
        if member.size > MAX_TEXT_BYTES:
            raise XpusdkError(f"{path} is over the limit of {MAX_TEXT_BYTES:,} bytes")
        assert isinstance(member.packed, Span)
        return b"".join(inflated(member.packed, member.method))
