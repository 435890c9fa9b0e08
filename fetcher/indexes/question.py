"""What an index is asked, and what it answers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from xpusdk.lockfile.model import Lockfile, Request, oldest_glibc


class Question(NamedTuple):
    """One request for one architecture."""

    name: str
    request: Request
    # Empty for the newest for this system.
    version: str
    arch: str
    glibc: tuple[int, ...]
    # A version to compare the answer's with, in the index's own order.
    newer_than: str = ""

    def __str__(self) -> str:
        return f"{self.request.question(self.version, self.glibc)}, for {self.arch},"

    @property
    def narrowing_hint(self) -> str:
        """The way out, if only this architecture has no answer."""
        return "choose one distro with --distro, or limit the component to some with `when`"


class Answer(NamedTuple):
    """The packages that an index chose."""

    # By URL: the SHA-256 that the index states, if any. The one that was asked for comes first.
    hashes: Mapping[str, str | None]
    is_newer: bool = False


def question_for(lockfile: Lockfile, name: str, arch: str) -> Question:
    """Return what the lockfile asks for one of its requests."""
    component = lockfile.requests[name]
    assert component.request is not None
    glibc = oldest_glibc(arch, lockfile.distros, lockfile.glibcs)
    return Question(name, component.request, component.asked_version, arch, glibc)
