"""The files of `.dist-info`: WHEEL, METADATA and RECORD.

https://packaging.python.org/specifications/binary-distribution-format/
"""

from __future__ import annotations

import base64
import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from email.message import Message
from email.parser import HeaderParser
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name, canonicalize_version

from xpusdk import __version__
from xpusdk.assembler.read.member import Member
from xpusdk.assembler.read.wheel import Wheel, WheelName, require_nameable
from xpusdk.errors import XpusdkError

STRONG_HASHES = ("sha256", "sha384", "sha512", "sha3_256", "sha3_384", "sha3_512", "blake2b")
# No file name is longer, and Python refuses to read a number of thousands of digits.
_LONGEST_VERSION = 255
_DATA_FOLDERS = ("purelib", "platlib", "headers", "scripts", "data")


class Row(NamedTuple):
    """What RECORD says of one file."""

    algorithm: str
    digest: str
    size: str


def encoded(digest: bytes) -> str:
    """Return a hash as RECORD spells it."""
    return base64.urlsafe_b64encode(digest).rstrip(b"=").decode()


def parse_record(data: bytes) -> dict[str, Row]:
    """Raises ValueError or csv.Error."""
    rows = {}
    for fields in filter(None, csv.reader(io.StringIO(data.decode("utf-8-sig"), newline=""))):
        if len(fields) != 3:
            raise ValueError(f"the line of {fields[0]} does not have three fields")
        algorithm, _, digest = fields[1].partition("=")
        rows[fields[0]] = Row(algorithm=algorithm, digest=digest.rstrip("="), size=fields[2])
    return rows


def format_record(members: Iterable[tuple[str, Member]], own_name: str) -> bytes:
    """Return the text of RECORD, whose own path is `own_name`."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for name, member in members:
        require_nameable(name)
        writer.writerow([name, f"sha256={encoded(bytes.fromhex(member.sha256))}", member.size])
    writer.writerow([own_name, "", ""])
    return text.getvalue().encode()


def installer_objections(wheel: Wheel) -> Iterator[XpusdkError]:
    """What pip or uv would refuse, beyond damage."""
    project, version = canonicalize_name(wheel.name.project), wheel.name.version
    if not f"{canonicalize_name(wheel.dist_info)}-".startswith(f"{project}-"):
        expected = f"{wheel.name.project}-{version}.dist-info"
        yield XpusdkError(f"{wheel.dist_info} is named for another project", expected=expected)
    facts = _headers(wheel, "METADATA")
    if canonicalize_name(name := facts.get("Name", "").strip()) != project:
        yield XpusdkError("METADATA names another project", expected=project, found=name or "none")
    stated = facts.get("Version", "").strip()[:_LONGEST_VERSION]
    if canonicalize_version(version) not in map(
        canonicalize_version, (stated, stated.split("+")[0])
    ):
        yield XpusdkError(
            "METADATA names another version", expected=version, found=stated or "none"
        )
    form = _headers(wheel, "WHEEL").get("Wheel-Version", "").strip()
    if not re.fullmatch(r"1\.\d+", form):
        yield XpusdkError("its Wheel-Version is not known", expected="1.0", found=form or "none")
    for member in wheel.members:
        top, *inner = member.split("/")
        if top.endswith(".data") and inner and (len(inner) < 2 or inner[0] not in _DATA_FOLDERS):
            yield XpusdkError(
                f"{member} has no place to install", expected=", ".join(_DATA_FOLDERS)
            )


def missing_licences(wheel: Wheel) -> Iterator[XpusdkError]:
    """Yield each License-File that the wheel lacks. PyPI looks for them from metadata 2.4 on."""
    facts = _headers(wheel, "METADATA")
    if re.fullmatch(r"1\.\d+|2\.[0-3]", facts.get("Metadata-Version", "1.0").strip()):
        return
    for name in facts.get_all("License-File", []):
        if (path := f"{wheel.dist_info}/licenses/{name.strip()}") not in wheel.members:
            yield XpusdkError(
                f"METADATA names the licence file {name.strip()}, which the wheel lacks",
                expected=path,
                hint="PyPI refuses such a wheel. Correct `license-files`, or upgrade the backend",
            )


def requires_python(wheel: Wheel) -> SpecifierSet:
    """Return the Pythons that METADATA allows. As pip does, it ignores a line that is invalid."""
    try:
        return SpecifierSet(_headers(wheel, "METADATA").get("Requires-Python", ""))
    except InvalidSpecifier:
        return SpecifierSet()


def declared_tags(wheel: Wheel) -> set[str]:
    """Return the tags that the file WHEEL lists."""
    return {tag.strip() for tag in _headers(wheel, "WHEEL").get_all("Tag", [])}


def generator_of(wheel: Wheel) -> str:
    """Return the build backend and its version, as WHEEL states them."""
    return _headers(wheel, "WHEEL").get("Generator", "").strip()


def retagged(old: bytes | None, name: WheelName) -> bytes:
    """The file WHEEL, for this name."""
    old = old or f"Wheel-Version: 1.0\nGenerator: xpusdk {__version__}".encode()
    replaced = (b"tag:", b"root-is-purelib:")
    lines = [line for line in old.splitlines() if line and not line.lower().startswith(replaced)]
    lines += [b"Root-Is-Purelib: false", *(f"Tag: {tag}".encode() for tag in name.tags)]
    return b"\n".join(lines) + b"\n"


def with_requirements(metadata: bytes, dropped: Sequence[str], added: Sequence[str]) -> bytes:
    """Return METADATA with some Requires-Dist lines taken out, and others put in at the end."""
    end = re.search(rb"(?<=\n)\r?\n|\Z", metadata)
    assert end is not None
    lines = metadata[: end.start()].splitlines(keepends=True)
    newline = b"\r\n" if lines[0].endswith(b"\r\n") else b"\n"
    old = {f"Requires-Dist: {each}".encode() for each in (*dropped, *added)}
    head = b"".join(line for line in lines if line.strip() not in old)
    for each in added:
        head = head.rstrip(b"\r\n") + newline + f"Requires-Dist: {each}".encode() + newline
    return head + metadata[end.start() :]


def requirements_in(metadata: bytes) -> list[str]:
    """Return the Requires-Dist lines of METADATA."""
    fields = HeaderParser().parsestr(metadata.decode("utf-8", "replace"))
    return [line.strip() for line in fields.get_all("Requires-Dist", [])]


def _headers(wheel: Wheel, name: str) -> Message:
    text = (wheel.read(f"{wheel.dist_info}/{name}") or b"").decode("utf-8", "replace")
    return HeaderParser().parsestr(text)
