"""`add toolchain gcc`, with a channel of empty packages."""

from pathlib import Path

import pytest

from standin.compiler import shared_library
from support.commands import cli, fails, said
from support.indexes import conda_package, index_wheel

ADD = ("add", "toolchain", "gcc", "--channel", "channel")


@pytest.fixture(autouse=True)
def channel():
    Path("pyproject.toml").write_text('[project]\nname = "paddle"\n')
    for version, needs in (("8.5.0", "2.17"), ("11.4.0", "2.17"), ("15.1.0", "2.28")):
        conda_package("gxx_impl_linux-64", version, {}, f"sysroot_linux-64 >={needs}")
    for glibc in ("2.17", "2.28", "2.34"):
        conda_package("sysroot_linux-64", glibc, {})


def provider(symbol):
    runtime = shared_library("int runtime;", soname="libstdc++.so.6")
    source = f"extern int runtime; int {symbol}(void) {{ return runtime; }}"
    library = shared_library(source, soname="libv.so.1", needs={"libstdc++.so.6": runtime})
    wheel = index_wheel("1.0", "manylinux2014_x86_64", {"vlib/libv.so.1": library})
    cli("add", "v", wheel, "--depend")


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("symbol", "glibc", "gcc"),
    [("v", "2.17", 11), ("v", "2.28", 15), ("_Z1vv", "2.28", 8), ("_Z1vv", "2.34", 11)],
)
def test_it_takes_the_newest_that_fits_the_glibc_and_the_providers(symbol, glibc, gcc):
    provider(symbol)
    assert f'gcc = "{gcc}"' in said(*ADD, "--glibc", glibc)


def test_it_says_when_none_fits():
    provider("_Z1vv")
    assert "no GCC fits glibc 2.17" in fails(*ADD, "--glibc", "2.17")
