"""Keep a wheel's new files from overwriting its own, or those of other distributions."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from xpusdk.assembler.generate import sbom
from xpusdk.assembler.plan.split import is_found_through_xpusdk
from xpusdk.assembler.read.wheel import MAX_TEXT_BYTES, Wheel
from xpusdk.errors import XpusdkError, raise_together
from xpusdk.files import sha256_of
from xpusdk.lockfile.model import WheelLayout
from xpusdk.sdk.libraries import library_stem
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.text import from_raw

_QUOTED_LIBRARY = re.compile(r"""["'/]([\w.+-]{1,200}?\.so)[.\d]*["']""")
_HINT = (
    "name this project's own package under [wheel]. To build on the other one, start a new "
    "lockfile with `xpusdk add NAME ITS_WHEEL --depend`"
)


def require_own_folders(
    wheel: Wheel, sdk: ResolvedSdk, paths: Iterable[str], split: str | None
) -> None:
    """Fail if installing the output, which has `paths`, would overwrite another package's files."""
    problems = list(_foreign_places(wheel, sdk.plan.layout, split))
    theirs = sdk.providers.files
    # Namespace packages may all ship one empty __init__.py.
    if path := min((each for each in paths if each in theirs and theirs[each].size), default=None):
        owner = sdk.plan.archives[theirs[path].component].label
        problems.append(XpusdkError(f"{path} would overwrite the file of {owner}", hint=_HINT))
    problems += _overwritten(wheel, sdk)
    if split:
        problems += _named_by_old_paths(wheel, sdk, split)
    raise_together(f"the lockfile is not for {wheel.name.project}", problems)


def _overwritten(wheel: Wheel, sdk: ResolvedSdk) -> Iterator[XpusdkError]:
    """Even --replace-sdk replaces only what can be another SDK's file."""
    data = wheel.read(f"{wheel.dist_info}/{sbom.PATH}")
    recorded = sbom.parse(data, wheel.path) if data else None
    for path, entry in sdk.wheel_files.items():
        old = wheel.installed.get(path)
        is_own = path not in recorded.files if recorded else path.endswith("/__init__.py")
        if old and is_own and old.sha256 != sha256_of(entry.source):
            yield XpusdkError(
                f"`wheel-files` would overwrite the wheel's own {path}",
                hint="choose another folder there, or list the file under `wheel-files-except`",
            )


def _named_by_old_paths(wheel: Wheel, sdk: ResolvedSdk, split: str) -> Iterator[XpusdkError]:
    """A split moves the libraries that the lockfile only links. Code may open one all the same."""
    layout = sdk.plan.layout
    if layout.library_module or not is_found_through_xpusdk(sdk.plan):
        return
    stems = {library_stem(each.name) for each in sdk.resolver.vendored()}
    for path, member in wheel.installed.items():
        if not path.endswith(".py") or member.size > MAX_TEXT_BYTES:
            continue
        text = from_raw(wheel.read(path) or b"")
        if split not in text and (named := stems.intersection(_QUOTED_LIBRARY.findall(text))):
            yield XpusdkError(
                f"{path} names {min(named)}, which --split puts into {layout.library_dir}",
                hint="list it under `dlopen`, and a stub stays in `library-dir`",
            )


def _foreign_places(wheel: Wheel, layout: WheelLayout, split: str | None) -> Iterator[XpusdkError]:
    modules = {"version-module": layout.version_module, "library-module": layout.library_module}
    places = {key: name.partition(".")[0] for key, name in modules.items() if name and "." in name}
    # A single plain folder, such as `libs`, is no package's.
    if re.search(r"/|\.libs$", layout.library_dir):
        places["library-dir"] = layout.library_dir.partition("/")[0].removesuffix(".libs")
    for key, package in places.items():
        if not _is_own(package, wheel, split, may_share=key == "library-dir"):
            what = f"`{key}` lies in the package {package}, which {wheel.name.project} does not own"
            yield XpusdkError(what, hint=_HINT)


def _is_own(package: str, wheel: Wheel, split: str | None, *, may_share: bool) -> bool:
    def plain(name: str) -> str:
        return re.sub(r"[-_.]+", "_", name).strip("_").lower()

    if any(
        f"{plain(package)}_".startswith(f"{plain(name)}_")
        for name in (wheel.name.project, split)
        if name
    ):
        return True
    inside = [path for path in wheel.installed if re.split(r"[/.]", path)[0] == package]
    # With no __init__.py, the wheel only adds to a namespace, or to someone else's package.
    has_top = any(re.fullmatch(r"[^/]+(/__init__\.[^/]+)?", path) for path in inside)
    return has_top or (may_share and bool(inside))
