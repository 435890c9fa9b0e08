"""Failures that the fetcher itself acts on."""

from __future__ import annotations

from xpusdk.errors import Kind, XpusdkError


class BadArchiveError(XpusdkError):
    """The bytes are not an archive that can be unpacked."""


class CutShortError(BadArchiveError):
    """The archive ends too early."""

    kind = Kind.CUT_SHORT


class OverLimitError(XpusdkError):
    """The input is past a limit, so there is no use in reading the rest."""


class SourceError(XpusdkError):
    """One source did not deliver; another may."""


class AbsentError(SourceError):
    """The source works, but doesn't have the file under this name."""

    kind = Kind.ABSENT


class ForbiddenError(AbsentError):
    """HTTP 403: a bucket's word for a name that it doesn't have, or else a real refusal."""


class MismatchError(SourceError):
    """A whole file arrived, and it is not the pinned one."""

    kind = Kind.MISMATCH


class TransientError(SourceError):
    """Worth trying again."""

    retry_after = 0.0


class ChangedError(SourceError):
    """The source now offers another file than the one that is partly here."""


class CancelledError(Exception):
    """Unwinds a worker thread whose result is no longer wanted."""
