"""Archives that are not plain tars, and steps that do more than copy."""

import gzip
import io
import lzma
import os
import zipfile
from pathlib import Path

import pytest
import zstandard

from support.archives import entry, link, noise, offer, pin, snapshot, tar
from support.commands import as_json, cli, fails, replace_in, run
from support.wheels import dynamic_section

FILES = [entry("./usr/include/a.h", b"int a;\n"), link("./usr/include/b.h", "/usr/include/a.h")]
EVIL = [entry("../a.h")]


def deb(members, packing="xz"):
    data = {"xz": lzma.compress, "gz": gzip.compress, "zst": zstandard.compress}[packing](
        tar(*members)
    )
    parts = {
        "debian-binary": b"2.0\n",
        "control.tar.gz": gzip.compress(tar()),
        f"data.tar.{packing}": data,
    }
    for name, content in parts.items():
        Path(name).write_bytes(content)
    Path("made.deb").unlink(missing_ok=True)
    run("ar", "rc", "made.deb", *parts)
    return Path("made.deb").read_bytes()


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def conda(members):
    parts = {"info-a.tar.zst": [entry("info/licenses/LICENSE")], "pkg-a.tar.zst": members}
    return zipped(
        {"metadata.json": "{}", **{n: zstandard.compress(tar(*each)) for n, each in parts.items()}}
    )


def offer_as(data, format):
    offer(data)
    replace_in(
        "sdk.lock.toml", "\n\n[[steps]]", f'\nformat = "{format}"\nroot = "usr"\n\n[[steps]]'
    )


@pytest.mark.parametrize("packing", ["xz", "gz", "zst"])
def test_a_deb_is_its_data_with_links_kept_inside(packing):
    offer_as(deb(FILES, packing), "deb")
    cli("lock")
    cli("fetch")
    assert Path("xpu/include/b.h").read_text() == "int a;\n"
    assert os.readlink("xpu/include/b.h") == "a.h"


def test_a_conda_is_a_zip_unless_the_lockfile_says_otherwise():
    offer(data := conda(FILES[:1]))
    replace_in("sdk.lock.toml", '"include/*"', '"*.zst"')
    (as_zip,) = as_json("lock")["pinned"]
    offer_as(data, "conda")
    (as_conda,) = as_json("lock")["pinned"]
    assert (as_zip["sha256"] == as_conda["sha256"], as_zip["tree"] == as_conda["tree"]) == (
        True,
        False,
    )
    cli("fetch")
    assert Path("xpu/include/a.h").read_text() == "int a;\n"


@pytest.mark.parametrize(
    ("make", "format", "message"),
    [
        (lambda: deb(EVIL), "deb", "leaves the archive"),
        (lambda: conda(EVIL), "conda", "leaves the archive"),
        (lambda: deb([entry("usr/include/a.h", noise(9000))])[:-500], "deb", "cut short"),
        (lambda: zipped({"a": ""}), "conda", "no pkg-*.tar.zst"),
        (lambda: conda([entry("a/" * 200 + "b")]), "conda", "nested folders"),
        (lambda: b"<!doctype html><html>", "file", "an HTML page"),
        (lambda: deb(FILES), None, 'needs format = "deb"'),
    ],
)
def test_a_bad_package_is_never_pinned(make, format, message):
    offer_as(make(), format) if format else offer(make())
    assert message in fails("lock")
    assert "[pins" not in Path("sdk.lock.toml").read_text()


def test_xz_streams_may_be_padded():
    data = tar(entry("sdk/include/a.h", noise(5000)))
    padded = lzma.compress(data[:3000]) + bytes(8) + lzma.compress(data[3000:]) + bytes(4)
    assert pin(padded).tree == pin(data).tree


def test_a_zip_from_windows_has_folders():
    pin(zipped({"sdk\\include\\a.h": "int a;", "sdk\\include\\sub\\": ""}))
    cli("fetch")
    assert sorted(snapshot("xpu", "include")) == ["include/a.h", "include/sub"]


def test_steps_make_links_and_set_search_paths(vendor):
    vendor.library("libv.so.1")
    vendor.lock(
        step=(
            'symlink = { "lib/libalias.so" = "libv.so.*" }\n'
            'search-path = { "lib/libv.so" = "$ORIGIN/x" }'
        )
    )
    cli("fetch")
    assert os.readlink("xpu/lib/libalias.so") == "libv.so.1"
    assert dynamic_section(Path("xpu/lib/libv.so.1").read_bytes())["RUNPATH"] == ["$ORIGIN/x"]
    vendor.recipe(step='symlink = { "lib/libalias.so" = "libgone.so" }')
    assert "would lead to nothing" in fails("lock")
