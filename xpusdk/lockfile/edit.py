"""Change a lockfile's versions and pins, and leave every other byte as it was."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import tomli
import tomlkit

from xpusdk.files import replacing
from xpusdk.lockfile.model import Pin
from xpusdk.lockfile.read import BOM

_PIN_TABLE = re.compile(
    r"""(?P<comments>(?:^[ \t]*\#.*\n)*)
        (?P<table>^[ \t]*\[[ \t]*pins[ \t]*\..*\n
           (?:(?:[ \t]*(?:\#.*)?\r?\n)*[ \t]*["']?(?:sha256|size|tree)\b.*\n)+)""",
    re.MULTILINE | re.VERBOSE,
)


class _Written(NamedTuple):
    """A pin as it stands in the file."""

    comments: str
    table: str
    pin: Pin


def with_versions(text: str, versions: Mapping[str, str]) -> str:
    bom, body = _split_bom(text)
    document: Any = tomlkit.parse(body)
    for component, version in versions.items():
        document["components"][component]["version"] = version
    return bom + tomlkit.dumps(document)


def with_pins(text: str, pins: Mapping[str, Pin], successors: Mapping[str, str]) -> str:
    """Make `pins` the file's pins, sorted by URL.

    The comments above a dropped pin move to its successor, or else stay in the file. Pins are
    spliced as text because tomlkit counts such a comment as part of the table before it.
    """
    bom, body = _split_bom(text)
    newline = "\r\n" if "\r\n" in body else "\n"
    head, written, tail = _take_pins(body if body.endswith("\n") else body + newline)
    comments = dict.fromkeys(pins, "")
    for url, old in written.items():
        heir = url if url in pins else successors.get(url, "")
        if heir in pins:
            comments[heir] += old.comments
        elif old.comments:
            head += old.comments + newline
    tables = [
        comments[url]
        + (
            written[url].table
            if url in written and written[url].pin == pin
            else _pin_table(url, pin).replace("\n", newline)
        )
        for url, pin in sorted(pins.items())
    ]
    sections = [head.rstrip() + newline, *tables, *([tail.lstrip("\r\n")] if tail.strip() else [])]
    return bom + newline.join(sections)


def save(path: Path, text: str) -> None:
    path = path.resolve()
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(text.encode())
        file.flush()
        os.fsync(file)
        shutil.copymode(path, draft)


def _split_bom(text: str) -> tuple[str, str]:
    return (BOM, text[1:]) if text.startswith(BOM) else ("", text)


def _take_pins(body: str) -> tuple[str, dict[str, _Written], str]:
    """The text before the pins, the pins by URL, and the text among and after them."""
    written = {}
    others = []
    position = 0
    for found in _PIN_TABLE.finditer(body):
        ((url, values),) = tomli.loads(found["table"])["pins"].items()
        pin = Pin(values["sha256"].lower(), values["size"], values["tree"].lower())
        written[url] = _Written(found["comments"], found["table"], pin)
        others.append(body[position : found.start()])
        position = found.end()
    head, *between = [*others, body[position:]]
    tail = "".join(part for part in between if part.strip())
    if "pins" in tomli.loads(head + tail):
        # Some were written another way, such as inline tables. They get the standard form.
        document = tomlkit.parse(head + tail)
        del document["pins"]
        return tomlkit.dumps(document), written, ""
    return head, written, tail


def _pin_table(url: str, pin: Pin) -> str:
    key = tomlkit.string(url).as_string()
    return f'[pins.{key}]\nsha256 = "{pin.sha256}"\nsize = {pin.size}\ntree = "{pin.tree}"\n'
