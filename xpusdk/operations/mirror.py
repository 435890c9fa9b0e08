"""`xpusdk mirror`"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from xpusdk.errors import XpusdkError, explained_os_errors, together
from xpusdk.fetcher.client import open_client
from xpusdk.fetcher.store.mirrors import export
from xpusdk.files import sole_writer
from xpusdk.lockfile.plan import Archive, archives_by_url
from xpusdk.lockfile.selection import require_known
from xpusdk.project import open_project
from xpusdk.settings import DEFAULTS, AnyPath, Config, Settings


@dataclass(frozen=True)
class MirrorResult:
    """What the mirror holds of this lockfile."""

    folder: Path
    # URLs.
    added: tuple[str, ...]
    present: tuple[str, ...]
    error: XpusdkError | None


@explained_os_errors()
def mirror(folder: AnyPath, settings: Settings = DEFAULTS) -> MirrorResult:
    """Add every pinned archive to a static mirror. What fails is in `error`."""
    config = Config(settings)
    target, lockfile = Path(folder).absolute(), open_project(config).lockfile
    # Not XPUSDK_DISTRO, which would shrink a mirror in silence.
    distros = [settings.distro] if settings.distro else list(lockfile.distros)
    require_known("distro", distros, lockfile.distros)
    archives = [archive for archive in archives_by_url(lockfile, distros).values() if archive.pin]
    if not archives:
        raise XpusdkError(
            "nothing is pinned, so there is nothing to mirror", hint="run `xpusdk lock`"
        )
    with (
        open_client(config) as client,
        explained_os_errors(target),
        sole_writer(target, recursive=True),
    ):

        def add(archive: Archive) -> bool:
            sha256 = archive.require_pin().sha256
            return export(target, archive.url, sha256, lambda: client.archive_file(archive))

        results = {archive.url: result for archive, result in client.each(add, archives)}
    problems = [result for result in results.values() if isinstance(result, XpusdkError)]
    return MirrorResult(
        folder=target,
        added=tuple(url for url, result in results.items() if result is True),
        present=tuple(url for url, result in results.items() if result is False),
        error=together("the mirror is incomplete", problems),
    )
