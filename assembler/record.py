"""RECORD: https://packaging.python.org/specifications/recording-installed-packages/"""

from __future__ import annotations

import base64
import csv
import io
from collections.abc import Iterable
from typing import NamedTuple

from xpusdk.assembler.member import Member

STRONG_HASHES = ("sha256", "sha384", "sha512", "sha3_256", "sha3_384", "sha3_512", "blake2b")


class Row(NamedTuple):
    algorithm: str
    digest: str
    size: str


def encoded(digest: bytes) -> str:
    return base64.urlsafe_b64encode(digest).rstrip(b"=").decode()


def parse_record(data: bytes) -> dict[str, Row]:
    """Raises ValueError or csv.Error."""
    rows = {}
    for fields in filter(None, csv.reader(io.StringIO(data.decode("utf-8-sig"), newline=""))):
        if len(fields) != 3:
            raise ValueError(f"the line of {fields[0]} does not have three fields")
        algorithm, _, digest = fields[1].partition("=")
        rows[fields[0]] = Row(algorithm, digest.rstrip("="), fields[2])
    return rows


def format_record(members: Iterable[tuple[str, Member]], own_name: str) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for name, member in members:
        writer.writerow([name, f"sha256={encoded(bytes.fromhex(member.sha256))}", member.size])
    writer.writerow([own_name, "", ""])
    return text.getvalue().encode()
