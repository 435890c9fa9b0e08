"""`xpusdk add`, on made-up archives. tests/integration has it on real ones."""

import os
from pathlib import Path

import pytest

from standin.archive import write_archive
from standin.compiler import shared_library
from support.commands import as_json, cli
from support.vendor import V, compiled
from support.wheels import assemble, make_wheel, unpacked
from xpusdk.lockfile.read import load
from xpusdk.lockfile.templates import version_in

LINK = "https://sdk.example.com/v/2.1/acme-2.1-linux.tar.gz"


def offered(files, url=LINK, top="acme-2.1"):
    write_archive(Path("mirror", url.removeprefix("https://")), top, files)
    return url


@pytest.fixture
def acme():
    core = shared_library("int core(void) { return 6; }", soname="libcore.so.3")
    source = "int core(void); int acme(void) { return core() + 1; }"
    library = shared_library(source, soname="libacme.so.2", needs={"libcore.so.3": core})
    return {
        "opt/lib64/libacme.so.2": library,
        "opt/lib64/libcore.so.3": core,
        "opt/lib64/stubs/libdriver.so": core,
        "opt/include/acme/acme.h": "int acme(void);",
        "opt/samples/include/sample.h": "",
    }


def test_from_a_link_to_a_wheel_and_through_a_bump(acme, loaders):
    Path("paddle").mkdir()
    Path("paddle/__init__.py").touch()
    said = cli("add", "acme", offered(acme)).stdout
    for guess in (
        "the version is 2.1",
        "opt/lib64/*.so* goes to lib",
        "your code may link or open libacme.so",
        "is paddle",
    ):
        assert guess in said
    Path("ext.c").write_text("#include <acme/acme.h>\nint entry(void) { return acme(); }")
    cli("run", "--", "cc", "-shared", "-fPIC", "ext.c", "-lacme", "-o", "ext.so")
    site = unpacked(assemble(make_wheel({"paddle/ext.so": Path("ext.so").read_bytes()})))
    assert loaders[0].call(site / "paddle/ext.so").stdout == "7 "
    acme["opt/lib64/libacme.so.9"] = shared_library("int acme;", soname="libacme.so.9")
    del acme["opt/lib64/libacme.so.2"]
    offered(acme, LINK.replace("2.1", "9.0"), "acme-9.0")
    assert "SONAME libacme.so.2 -> libacme.so.9" in cli("bump", "acme=9.0").stdout


def test_an_existing_lockfile_keeps_its_comments_and_its_pins(xre4, acme):
    before = xre4.read_text().replace("\n", "\r\n")
    xre4.write_bytes(before.encode())
    pins = load(xre4).pins
    cli("add", "acme", offered(acme))
    after = xre4.read_bytes().decode()
    assert after.startswith(before.partition("[pins")[0])
    assert after.count("\n") == after.count("\r\n")
    assert load(xre4).pins.keys() - pins.keys() == {LINK}
    assert "acme" in as_json("fetch")["versions"]
    assert "acme" not in as_json("fetch", "--distro", "kylin")["versions"]


@pytest.mark.quick_cases(4)
@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["xre", LINK], 1, "has a component xre already"),
        (["Acme", LINK], 2, "lower-case"),
        (["acme", "ftp://sdk.example.com/a.tgz"], 2, "not valid"),
        (["acme", LINK + "x"], 1, "could not be downloaded"),
        (["acme", LINK, "--format", "deb"], 1, "not a Debian package"),
        (["acme", LINK, "--distro", "kylin"], 1, "is for x86_64"),
        (["acme", LINK, "--dry-run"], 0, "would gain"),
    ],
)
def test_nothing_changes_on_failure(xre4, acme, arguments, code, message):
    offered(acme)
    before = xre4.read_bytes()
    done = cli("add", *arguments, code=code)
    assert message in done.stdout + done.stderr
    assert xre4.read_bytes() == before


def test_a_single_file_from_a_path():
    compiled(Path("libone.so.1"), V, soname="libone.so.1")
    cli("add", "one", "libone.so.1", "--mirror", "direct")
    cli("fetch")
    assert sorted(os.listdir("xpu/lib")) == ["libone.so", "libone.so.1"]


@pytest.mark.parametrize(
    ("path", "version"),
    [
        ("mkl-2025.2.0-py2.py3-none-manylinux_2_28_x86_64.whl", "2025.2.0"),
        ("nvidia_nvjitlink_cu12-12.4.127-py3-none-any.whl", "12.4.127"),
        ("libopenblas-0.3.30-pthreads_h94d23a6_0.conda", "0.3.30"),
        ("libmagic1_5.44-3_amd64.deb", "5.44-3"),
        ("xhpc/dev/20231208/xhpc-ubuntu_x86_64.tar.gz", "20231208"),
        ("releases/v1.2.3/tool-linux64.zip", "1.2.3"),
        ("nvtx3/nvtx3.tar.gz", None),
        ("libfoo.so.1.2", None),
    ],
)
def test_the_version_in_a_url(path, version):
    assert version_in(path.rpartition("/")[2], path) == version
