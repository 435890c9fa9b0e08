"""Archives that are not plain tars, and steps that do more than copy."""

import bz2
import gzip
import io
import lzma
import os
import zipfile
from pathlib import Path

import pytest
import zstandard

from standin.makeself import installer
from support.archives import entry, link, noise, offer, pin, snapshot, tar
from support.commands import as_json, cli, fails, need, replace_in, run
from support.wheels import dynamic_section

FILES = [entry("./usr/include/a.h", b"int a;\n"), link("./usr/include/b.h", "/usr/include/a.h")]
EVIL = [entry("../a.h")]
PACKINGS = {
    "xz": lzma.compress,
    "gz": gzip.compress,
    "zst": zstandard.compress,
    "bz2": bz2.compress,
    "": bytes,
}
PACKINGS["lzma"] = lambda data: lzma.compress(data, lzma.FORMAT_ALONE)


def deb(members, packing="xz"):
    data = PACKINGS[packing](tar(*members))
    parts = {
        "debian-binary": b"2.0\n",
        "control.tar.gz": gzip.compress(tar()),
        f"data.tar.{packing}".rstrip("."): data,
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


@pytest.mark.parametrize("packing", PACKINGS)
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


def fetched_header(archive):
    cli("add", "a", archive)
    cli("fetch")
    return Path("xpu/include/a.h").read_text()


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("payload", ["w9.gzdio", "w6.xzdio", "w3.zstdio", "w9.bzdio"])
def test_an_rpm_from_rpmbuild(payload):
    need("rpmbuild")
    Path("a.spec").write_text(
        "Name: a\nVersion: 1.0\nRelease: 1\nSummary: a\nLicense: MIT\nBuildArch: noarch\n"
        "%description\na\n"
        "%install\nmkdir -p %{buildroot}/usr/include\ncd %{buildroot}/usr/include\n"
        "echo 'int a;' > b.h\nln b.h c.h\nln -s /usr/include/b.h a.h\n%files\n/usr/include/*\n"
    )
    run(
        "rpmbuild",
        "-bb",
        "-D",
        f"_topdir {Path.cwd()}",
        "-D",
        f"_binary_payload {payload}",
        "a.spec",
    )
    (package,) = Path("RPMS").rglob("*.rpm")
    assert fetched_header(package) == Path("xpu/include/c.h").read_text() == "int a;\n"
    Path("cut-1.0.rpm").write_bytes(package.read_bytes()[:-40])
    fails("add", "cut", "cut-1.0.rpm")


@pytest.mark.parametrize("packing", ["--gzip", "--xz", "--nocomp"])
def test_an_installer_from_makeself_is_never_run(packing):
    need("makeself", "xz")
    Path("sdk/include").mkdir(parents=True)
    Path("sdk/include/a.h").write_text("int a;\n")
    run("makeself", packing, "sdk", "a-1.0.run", "A", "touch", Path("ran").absolute())
    assert fetched_header("a-1.0.run") == "int a;\n"
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("suffix", "wrap"),
    [("zip", lambda data: zipped({"r/sdk.tar": data, "r/README": ""})), ("run", installer)],
)
def test_a_wrapped_archive_has_the_guarantees_of_tar(suffix, wrap):
    Path(f"evil-1.0.{suffix}").write_bytes(wrap(tar(*EVIL)))
    assert "../a.h" in fails("add", "a", f"evil-1.0.{suffix}")
    Path(f"a-1.0.{suffix}").write_bytes(wrap(tar(entry("sdk/include/a.h", b"int a;\n"))))
    assert fetched_header(f"a-1.0.{suffix}") == "int a;\n"
