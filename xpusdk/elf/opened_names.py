"""The names and paths that a library opens, where they lie among its constants."""

from __future__ import annotations

import base64
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

from xpusdk.elf import format as elf
from xpusdk.elf.binary import Binary
from xpusdk.elf.image import Image, open_image
from xpusdk.elf.symbols import Import
from xpusdk.text import from_raw, raw

_READ_AT_ONCE, _OVERLAP = 1 << 20, 512
_FEWEST_LETTERS, _MOST_LETTERS = 4, 8
_WAYS_TO_A_FOLDER = (b"dladdr", b"dladdr1", b"dlinfo", b"dl_iterate_phdr", b"opendir", b"scandir")

_LIBRARY_SUFFIX = re.compile(rb"\.so(\.[\w%]{1,64}){0,8}\0")
_LONGEST_STEM = 128
_GAP = re.compile(rb"(?P<rest>%s(?<=[-_]%s)[\w-]{0,128})(?P<end>\0|\.so\0)?")
_VECTOR = 16
_MESSAGE = re.compile(rb"[ -~]{20,}")
# The slash comes first, because a pattern that starts with a literal is searched faster.
_ABSOLUTE_PATH = re.compile(rb"/(?<![\w./+@%})-]/)\w+/[\w./+@%-]{1,200}")


class TextPlace(NamedTuple):
    """Where a text lies. Neither patchelf nor strip changes this."""

    section: str
    offset: int
    size: int


def finds_files_itself(binary: Binary) -> bool:
    """Return whether it may put a folder before a name, or compare a name with a folder's."""
    return any(each.name in _WAYS_TO_A_FOLDER for each in binary.symbols.imports)


def is_plugin_loader(binary: Binary) -> bool:
    """Return whether it is libltdl, which searches the host's folders before it asks the loader."""
    symbols = binary.symbols
    return symbols.uses_dlopen and symbols.offer(Import(b"lt_dladdsearchdir"))


def fixed_start(text: str) -> str:
    """Return what all the names of a format such as libv_%s.so start with, if that tells much."""
    start, has_format, _ = text.partition("%")
    return start if has_format and start.removeprefix("lib") else ""


def glob_of(text: str) -> str:
    """Return a glob for the names that a constant stands for, which may be a format."""
    return re.sub(r"%[sd]", "*", text)


def separators_in(binary: Binary, stem: str) -> list[str]:
    """Return each of `-` and `_` that it may put between its own name and that of a plugin."""
    spellings = ("lib%s{}%s", "lib%s{}%s.so", "%s{}%s.so", stem + "{}", stem + "{}%s")
    texts = {each.replace("{}", sign): sign for each in spellings for sign in "-_"}
    return sorted({texts[text] for text in places_of(binary, texts).values()})


def spelled_by_formats(binary: Binary, names: Collection[str]) -> set[str]:
    """Return the names that a format such as v_io_%s_driver gives, once lib and .so are added."""
    formats = {name: set(_formats_for(name)) for name in names}
    held = set(_formats_in(binary)) if any(formats.values()) else set()
    return {name for name in names if formats[name] & held}


def _formats_in(binary: Binary) -> Iterator[bytes]:
    for _, data in _pieces_of_constants(binary):
        for gap in _GAP.finditer(data):
            before = data[max(gap.start() - _LONGEST_STEM, 0) : gap.start()]
            if gap["end"]:
                start = re.split(rb"[^ -~]", before)[-1]
                yield start.removeprefix(b"lib") + gap["rest"]
            # A compiler fills a short array from a vector constant, which has no NUL.
            at = gap.start() - gap.start() % _VECTOR
            yield data[at : at + _VECTOR].removeprefix(b"lib")


def _formats_for(name: str) -> Iterator[bytes]:
    """With fewer than two fixed words before the gap, it would tell too little."""
    stem = raw(name.removeprefix("lib").removesuffix(".so"))
    signs = [found.start() for found in re.finditer(rb"[-_]", stem)]
    for start, end in combinations([*signs[1:], len(stem)], 2):
        yield stem[: start + 1] + b"%s" + stem[end:]


def alias_of(name: str, digest: str) -> str:
    """Return a name of the same length and ending, with a part of the digest before any `.so`."""
    stem, suffix, rest = name.partition(".so")
    count = min(max(len(stem.removeprefix("lib")), _FEWEST_LETTERS), _MOST_LETTERS, len(stem))
    letters = base64.b32encode(bytes.fromhex(digest)).decode().lower()
    return stem[: len(stem) - count] + letters[:count] + suffix + rest


def places_of(binary: Binary, names: Collection[str], end: bytes = b"\0") -> dict[TextPlace, str]:
    """Return where these names are whole strings, and not the end of a path or a message.

    `end` has each byte that may follow a name.
    """
    if not names:
        return {}
    choices = b"|".join(re.escape(raw(name)) for name in sorted(names))
    pattern = re.compile(b"(%s)[%s]" % (choices, end))
    places = {}
    with open_image(binary.symbols.path, binary.symbols.label) as image:
        for name, section in _constants(image).items():
            for start, data in _pieces(image, section):
                for found in pattern.finditer(data):
                    at = start + found.start()
                    if at == 0 or not b" " <= image.read(section.offset + at - 1, 1) <= b"~":
                        places[TextPlace(name, at, len(found[1]))] = from_raw(found[1])
    return places


def library_names_in(binary: Binary) -> set[str]:
    """Return the strings among its constants that look like the name of a library."""
    names = set()
    for start, data in _pieces_of_constants(binary):
        # The piece before has the whole name of what ends this early.
        for suffix in _LIBRARY_SUFFIX.finditer(data, _LONGEST_STEM if start else 0):
            before = data[max(suffix.start() - _LONGEST_STEM, 0) : suffix.start()]
            stem = re.split(rb"[^\w.+%-]", before)[-1]
            names.add((stem + suffix[0][:-1]).decode())
    return names


def absolute_paths_in(binary: Binary) -> set[str]:
    """Return the paths among its constants that start at the root, and have a folder."""
    paths = set()
    for start, data in _pieces_of_constants(binary):
        found = _ABSOLUTE_PATH.finditer(data, 1 if start else 0)
        paths |= {from_raw(each[0]) for each in found if each.start() <= _READ_AT_ONCE}
    return paths


def messages_in(binary: Binary) -> set[bytes]:
    """Return the strings among its constants that are long enough to be its own."""
    return {text for _, data in _pieces_of_constants(binary) for text in _MESSAGE.findall(data)}


def texts_at(binary: Binary, places: Iterable[TextPlace]) -> dict[TextPlace, str]:
    """Return what a file has at those of the places that it has."""
    with open_image(binary.symbols.path, binary.symbols.label) as image:
        sections = _constants(image)
        return {
            place: from_raw(image.read(section.offset + place.offset, place.size))
            for place in places
            if (section := sections.get(place.section)) and place.offset + place.size < section.size
        }


def write_texts(image: Image, texts: Mapping[TextPlace, str]) -> None:
    """Overwrite the texts at these places."""
    sections = _constants(image)
    for place, text in texts.items():
        image.write(f"{place.size}s", sections[place.section].offset + place.offset, raw(text))


def _pieces_of_constants(binary: Binary) -> Iterator[tuple[int, bytes]]:
    with open_image(binary.symbols.path, binary.symbols.label) as image:
        for section in _constants(image).values():
            yield from _pieces(image, section)


def _pieces(image: Image, section: elf.Section) -> Iterator[tuple[int, bytes]]:
    """They overlap, so that each text is whole in one of them."""
    for start in range(0, section.size, _READ_AT_ONCE):
        size = min(_READ_AT_ONCE + _OVERLAP, section.size - start)
        yield start, image.read(section.offset + start, size)


def _constants(image: Image) -> dict[str, elf.Section]:
    return {
        name: section
        for name, section in image.named_sections()
        if name.startswith(".rodata") and section.kind == elf.SHT_PROGBITS
    }
