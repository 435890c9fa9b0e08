"""`strip = true` on conda's libraries, from `add` to the loader."""

from pathlib import Path

import pytest

from standin.real import CACHE
from support.commands import cli, replace_in, run
from support.indexes import conda_package
from support.vendor import CALLS_V, compiled
from support.wheels import assemble, make_wheel, unpacked
from xpusdk.files import flocked


@pytest.mark.pypi
def test_a_conda_library_loses_its_debug_data_only_on_request(loaders, monkeypatch):
    source = "".join(f"struct s{n} {{ int field_{n}; }} *p{n};" for n in range(1000))
    source += "static int inner(void) { return 7; } int v(void) { return inner(); }"
    library = compiled(Path("libv.so.1"), source, "-g", soname="libv.so.1")
    conda_package("v", "1", {"lib/libv.so.1": library.read_bytes(), "lib/libv.so": library})
    Path("pyproject.toml").write_text('[project]\nname = "paddle"\nversion = "1"\n')
    monkeypatch.setenv("XPUSDK_MIRRORS", "direct")
    monkeypatch.setenv("XPUSDK_STORE", str(CACHE / "toolchain-store"))
    cli("add", "v", "conda:v", "--channel", "channel")
    with flocked(CACHE / "toolchain.lock"):
        cli("add", "toolchain", "gcc:14", "--glibc", "2.17")
    wheel = make_wheel({"paddle/ext.so": compiled(Path("ext.so"), CALLS_V, library).read_bytes()})
    (whole,) = unpacked(assemble(wheel, out="whole"), "before").rglob("libv-*")
    assert ".debug_info" in run("readelf", "-SW", whole).stdout

    replace_in("sdk.lock.toml", "[wheel]\n", "[wheel]\nstrip = true\n")
    output = assemble(wheel)
    (small,) = (site := unpacked(output)).rglob("libv-*")
    assert ".debug_" not in run("readelf", "-SW", small).stdout
    assert " t inner" in run("nm", small).stdout
    assert small.stat().st_size < whole.stat().st_size - 40_000
    assert {loader.call(site / "paddle/ext.so").stdout for loader in loaders} == {"7 "}
    assert assemble(output, out="again").read_bytes() == output.read_bytes()
    cli("check", "--strict", output)
