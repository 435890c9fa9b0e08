"""Whatever an archive holds, reading it gives a tree or an error, after little work."""

import gzip
import io
import json
import tarfile
import threading
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.archives import entry, link, tar
from support.work import at_most, damaged, repetitions
from xpusdk.fetcher.archives.stream import whole_file
from xpusdk.fetcher.archives.unpack import unpack
from xpusdk.fetcher.errors import OverLimitError
from xpusdk.sdk import conda
from xpusdk.sdk.tree import Entry, LeavesTreeError, Tree

MB = 1 << 20
TAR = tar(entry("usr/a.h", b"int a;"), link("usr/" + "b" * 120, "a.h"))


def cpio(name, data=b"", mode=0o100644, inode=1, links=1):
    fields = (inode, mode, 0, 0, links, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0)
    header = b"070701" + b"".join(b"%08x" % field for field in fields) + name + b"\0"
    return b"".join(part + bytes(-len(part) % 4) for part in (header, data))


def rpm(payload):
    return b"\xed\xab\xee\xdb" + bytes(92) + (b"\x8e\xad\xe8\x01" + bytes(12)) * 2 + payload


def package(top):
    return rpm(
        cpio(top + b"/usr/a.h", links=2)
        + cpio(top + b"/usr/b.h", b"int a;", links=2)
        + cpio(top + b"/usr/c.h", b"/usr/a.h", mode=0o120777, inode=2)
        + cpio(b"TRAILER!!!", mode=0, inode=0)
    )


def deb(data):
    parts = {b"debian-binary": b"2.0\n", b"data.tar": data}
    return b"!<arch>\n" + b"".join(b"%-48s%-10d`\n%s" % (n, len(d), d) for n, d in parts.items())


def makeself(sizes, data):
    return b'#!/bin/sh\n# Makeself\nskip="4"\nfilesizes="%s"\n%s' % (sizes, data)


def zipped(data, method):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        archive.writestr(zipfile.ZipInfo("usr/a.h"), data, method)
    return buffer.getvalue()


def read(data, format):
    Path("archive").write_bytes(data)
    Path("staged").mkdir(exist_ok=True)
    stream = whole_file(Path("archive"), threading.Event())
    try:
        return unpack(stream, Path("staged"), SimpleNamespace(format=format, file_name="a")).tree
    except OverLimitError as error:
        return error


SOUND = {
    "tar": TAR,
    "rpm": package(b"."),
    "deb": deb(TAR),
    "run": makeself(b"%d" % len(TAR), TAR),
    "zip": zipped(b"int a;", zipfile.ZIP_DEFLATED),
}


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("format", SOUND)
def test_a_damaged_archive_gives_a_tree_or_an_error(format):
    assert read(SOUND[format], format).entries["usr/a.h"].size == 6
    refused = 0
    for data in damaged(SOUND[format], 60, within=min(len(SOUND[format]), 2000)):
        with at_most(calls=50_000, memory=16 * MB):
            refused += not isinstance(read(data, format), Tree)
    assert refused


def test_an_rpm_with_absolute_names_gives_the_same_tree():
    tree = read(package(b""), "rpm")
    assert tree.entries == read(package(b"."), "rpm").entries
    assert tree.file_at("usr/c.h").size == 6
    assert "leaves the archive" in read(package(b"/.."), "rpm").what


def pax(records):
    return tar(entry("x", records, tarfile.XHDTYPE), entry("a"), format=tarfile.GNU_FORMAT)


COSTLY = {
    "links that wait": (
        "rpm",
        lambda: rpm(gzip.compress(cpio(b"a" * 4000, links=99_999) * 100) * 900),
        "bytes of names",
    ),
    "a long name in an rpm": ("rpm", lambda: rpm(cpio(b"a" * 5000)), "characters in a name"),
    "a long link": ("tar", lambda: tar(link("a", "a/" * 200_000)), "characters in a name"),
    "digits in a pax header": ("tar", lambda: pax(b"1" * MB), "endless number"),
    "pax records that overlap": ("tar", lambda: pax(b"2 " * 400_000 + b"="), "overlap"),
    "a chain of pax headers": ("tar", lambda: pax(b"x" * MB)[: 512 + MB] * 5, "for a member"),
    "global pax records": (
        "tar",
        lambda: tar(entry("a"), pax_headers={f"k{n}": "" for n in range(200)}),
        "global pax records",
    ),
    "sizes": ("run", lambda: makeself(b"12345678 " * 60 + b"x", b""), "not a tar"),
}


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize(("format", "make", "reason"), COSTLY.values(), ids=COSTLY)
def test_a_costly_archive_is_refused_early(format, make, reason):
    data = make()
    with at_most(calls=500_000, memory=64 * MB):
        assert reason in read(data, format).what


def test_bzip2_in_a_zip_is_unpacked_in_pieces():
    data = zipped(bytes(24 * MB), zipfile.ZIP_BZIP2)
    with at_most(calls=50_000, memory=16 * MB):
        assert read(data, "zip").entries["usr/a.h"].size == 24 * MB


def test_long_links_are_not_followed_for_ever():
    tree = Tree()
    tree.put("a", Entry("link", "a/" * 2000))
    with at_most(calls=1000, memory=MB), pytest.raises(LeavesTreeError, match="too long"):
        tree.resolve("a")


def placeholders(name, text):
    members = entry("a b", b"1"), entry("c", b"2"), entry(f"info/{name}", text.encode())
    tree = read(tar(*members), "tar")
    with at_most(calls=20 * text.count("\n") + 1000, memory=16 * MB):
        return [placeholder for _, placeholder in conda.placeholders(tree)]


def test_conda_lists_its_prefixes_with_or_without_quotes():
    found = placeholders("has_prefix", '"/p q" binary "a b"\r\n\nc\n')
    assert found == [("/p q", False), ("/opt/anaconda1anaconda2anaconda3", True)]


@pytest.mark.parametrize("prefix", ["/\ud800", "/" * 5000, 7])
def test_a_prefix_that_no_folder_can_have_is_passed_over(prefix):
    rows = [{"_path": "c", "prefix_placeholder": each} for each in (prefix, "/p")]
    assert placeholders("paths.json", json.dumps({"paths": rows})) == [("/p", True)]


@pytest.mark.parametrize("name", ["has_prefix", "paths.json"])
def test_nonsense_in_conda_metadata_is_cheap(name):
    for text in repetitions(['"', "'", "x", " ", "\\", "[", '{"paths":', "1"], 30, 200_000):
        assert placeholders(name, text) == []
