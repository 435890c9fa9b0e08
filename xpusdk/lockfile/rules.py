"""What each kind of value in a lockfile may look like."""

from __future__ import annotations

import keyword
import re
from urllib.parse import unquote, urlsplit

from xpusdk.lockfile.model import OWN_FOLDERS
from xpusdk.lockfile.table import matching, one_of

ARCHITECTURES = ("x86_64", "aarch64", "sw_64", "ppc64le", "s390x", "riscv64", "loongarch64")

MAX_DEPTH = 100
_IDENTIFIER = r"[A-Za-z_][A-Za-z0-9_]*"

architecture = one_of(ARCHITECTURES)
name = matching(r"[a-z][a-z0-9_.-]*", "lower-case letters, digits, `_`, `.` and `-`")
# A component, or an archive inside one.
archive_name = matching(r"[a-z][a-z0-9_.-]*(/[\w.+-]+)*", "the name of a component")
file_name = matching(r"(?!\.\.?$)[^/]+", "a file name with no folder, such as libfoo.so")
define = matching(rf"{_IDENTIFIER}(=.*)?", "NAME or NAME=VALUE")
cmake_variable = matching(_IDENTIFIER, "the name of a CMake variable")
search_path = matching(r"[^@].*", "folders joined by `:`, such as $ORIGIN")
sha256 = matching(r"[0-9a-fA-F]{64}", "64 hex digits")
tree_hash = matching(r"[tT]1:[0-9a-fA-F]{64}", "`t1:` and 64 hex digits")


def python_name(value: str) -> str | None:

    if re.fullmatch(_IDENTIFIER, value) and not keyword.iskeyword(value):
        return None
    return "a Python name"


def field_name(value: str) -> str | None:
    return "a name other than show" if value == "show" else python_name(value)


def module_name(value: str) -> str | None:
    return "a module name such as pkg.version" if any(map(python_name, value.split("."))) else None


def python_version(value: str) -> str | None:
    from packaging.version import InvalidVersion, Version

    try:
        Version(value)
    except InvalidVersion:
        return "a version such as 1.0"
    return None


def normal_path(value: str) -> str:
    return "/".join(part for part in value.split("/") if part not in ("", "."))


def relative_path(value: str) -> str | None:
    if value.startswith("/") or ".." in value.split("/") or "\\" in value:
        return "a relative path with forward slashes and no `..`"
    return f"a path of at most {MAX_DEPTH} folders" if value.count("/") > MAX_DEPTH else None


def inner_path(value: str) -> str | None:
    return relative_path(value) or (None if normal_path(value) else "a path below the top")


def tree_path(value: str) -> str | None:
    if normal_path(value).split("/")[0] in OWN_FOLDERS:
        return f"a path outside xpusdk's own {', '.join(OWN_FOLDERS)}"
    return inner_path(value)


def url(value: str) -> str | None:
    try:
        parts = urlsplit(value)
        _ = parts.port
    except ValueError:
        return "a well-formed URL"
    remote = parts.scheme in ("http", "https") and parts.hostname
    if not remote and not value.startswith("file:///"):
        return "an https://, http:// or file:/// URL"
    if "@" in parts.netloc:
        return "a URL with no credentials (put them in ~/.netrc)"
    segments = unquote(f"{parts.netloc}{parts.path}").split("/")
    if ".." in segments or not parts.path or segments[-1] in ("", ".") or "%00" in value:
        return "a URL that ends in a file name, with no `..`"
    if re.search(r"[\s#]", value):
        return "a URL with spaces and `#` percent-encoded"
    if re.search(r"[{}]", value):
        return "only {version} and {name} as placeholders, and a `name` if {name} is used"
    return None
