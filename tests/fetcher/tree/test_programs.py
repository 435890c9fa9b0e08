"""A conda package's compiled programs, in the SDK tree."""

from pathlib import Path

import pytest

from standin.compiler import shared_library
from support.commands import cli, fails, run
from support.indexes import PREFIX, conda_package

PROGRAM = f"""
#include <stdio.h>
int main(void) {{
  FILE *file = fopen("{PREFIX}/lib/v/flags", "r");
  return !file || putchar(fgetc(file)) < 0;
}}
"""


@pytest.fixture(autouse=True)
def package():
    run("cc", "-xc", "-", "-o", "program", input=PROGRAM)
    library = shared_library("int v;", soname="libv.so")
    files = {"bin/v-config": Path("program").read_bytes(), "lib/v/flags": "7"}
    conda_package("v", "1", {**files, "lib/libv.so": library})
    cli("add", "v", "conda:v", "--channel", "channel")


def test_it_finds_its_data_and_does_so_again_after_a_move():
    assert cli("run", "--", "v-config").stdout == "7"
    Path("xpu").rename("moved")
    cli("fetch", "--out", "moved")
    assert run("moved/bin/v-config").stdout == "7"


def test_a_tree_whose_path_does_not_fit_has_the_program_unchanged():
    out = Path("x" * len(PREFIX))
    cli("fetch", "--out", out)
    assert (out / "bin/v-config").read_bytes() == Path("program").read_bytes()


@pytest.mark.slow
def test_a_build_that_copies_it_into_the_wheel_is_refused():
    Path("pkg").mkdir()
    Path("pkg/__init__.py").touch()
    Path("setup.py").write_text(
        "import setuptools, shutil; shutil.copy(shutil.which('v-config'), 'pkg')\n"
        "setuptools.setup(packages=['pkg'], package_data={'pkg': ['v-config']})"
    )
    error = fails("wheel", ".", "--no-build-isolation", "--no-test")
    assert "pkg/v-config names lib/v/flags by the SDK tree's path" in error
