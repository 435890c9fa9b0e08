"""A failed build names the conda package that has what it lacks."""

import re
import shlex
from pathlib import Path

import pytest

from standin.compiler import shared_library
from support.commands import cli, fails
from support.indexes import conda_package
from xpusdk.builder.hooks import logged
from xpusdk.builder.missing import is_clue, misfit_in, needs_in
from xpusdk.errors import XpusdkError

BUILD = ("wheel", ".", "--no-build-isolation", "--no-test")


@pytest.fixture
def project():
    """Return a function that writes the project. The channel has more than is pinned."""
    files = {"lib/libv.so": shared_library("int v;", soname="libv.so"), "include/v/deep.h": ""}
    conda_package("v", "1", {**files, "bin/v-draw": "#!/bin/sh\n"})
    conda_package("tally", "1", {"include/other.h": ""})
    library = shared_library("int tally;", soname="libtally.so")
    conda_package("opentally", "1", {"include/tally.h": "", "lib/libtally.so": library})
    cli("add", "v", "conda:v", "--channel", "channel")

    def write(source="", libraries=(), first=""):
        Path("ext.c").write_text(source)
        extension = f"Extension('pkg.ext', ['ext.c'], libraries={list(libraries)})"
        Path("setup.py").write_text(
            f"{first}\nfrom setuptools import *\nsetup(packages=[], ext_modules=[{extension}])"
        )

    return write


@pytest.mark.slow
@pytest.mark.parametrize(
    ("include", "file"),
    [("#include <tally.h>", "tally.h"), ("", "libtally.so")],
)
def test_the_command_in_the_hint_mends_the_build(project, include, file):
    project(f"{include}\nextern int tally; int count(void) {{ return tally; }}", ["tally"])
    _, _, command = fails(*BUILD).partition(f"The conda package opentally has {file}: run `xpusdk ")
    cli(*shlex.split(command.partition("`")[0]))
    cli(*BUILD)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("keys", "hint"),
    [
        ({"source": "#include <deep.h>"}, 'add "include/v" to `include-dirs`'),
        ({"first": "import subprocess; subprocess.run('v-draw')"}, '{ "bin/v-draw" = "bin" }'),
        ({"source": "#include <nowhere.h>"}, "pin the package that has it"),
    ],
)
def test_the_hint_gives_the_edit_for_a_file_that_is_pinned(project, keys, hint):
    project(**keys)
    assert hint in fails(*BUILD)


@pytest.mark.slow
def test_the_builds_error_comes_through_without_the_channel(project):
    project("#include <tally.h>")
    Path("channel/linux-64/repodata.json").write_text("damaged")
    assert "tally.h: No such file" in fails(*BUILD)


@pytest.mark.parametrize(
    ("line", "needs"),
    [
        ("a.c:1:10: fatal error: 'X11/Xlib.h' file not found", ["X11/Xlib.h"]),
        ("RuntimeError: we could not find the swig executable.", ["swig"]),
        ("ld.lld: error: unable to find library -lz", ["libz.so"]),
        ("Package libxml-2.0 was not found in the pkg-config search path.", ["libxml-2.0.pc"]),
        ("Package 'zlib', required by 'cairo', not found", ["zlib.pc"]),
        ('meson.build:3:6: ERROR: Dependency "cairo" not found, tried pkgconfig', ["cairo.pc"]),
        ("Command '['pkg-config', '--libs', 'v']' returned non-zero exit status 1.", ["v.pc"]),
        ("  Could NOT find ZLIB (missing: ZLIB_LIBRARY)", ["zlib.pc"]),
        ("/bin/sh: 1: xml2-config: not found", ["xml2-config"]),
        ("error: command 'swig' failed: No such file or directory", ["swig"]),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'README.md'", []),
    ],
)
def test_what_a_log_says_is_missing(line, needs):
    assert list(map(str, needs_in(line))) == needs


def test_c_that_only_older_compilers_take_is_a_clue():
    line = "a.c:4:3: {}: implicit declaration of function 'f' [-Wimplicit-function-declaration]"
    assert [is_clue(line.format(kind)) for kind in ("error", "warning")] == [True, False]


def test_a_python_that_is_too_new_for_the_toolchain_is_a_clue():
    line = "ld: /opt/lib/{}.so: undefined reference to `dlsym@GLIBC_2.34'"
    assert [is_clue(line.format(name)) for name in ("libpython3.11", "libv")] == [True, False]


@pytest.mark.parametrize(
    ("file", "command"), [("v_wrap.c", "bump swig=4.4"), ("v.c", "bump toolchain=13")]
)
def test_an_older_compiler_is_not_advised_for_what_swig_no_longer_defines(file, command):
    log = [
        f"{file}:5:2: error: implicit declaration of function 'PyInt_FromLong'",
        f"{file}:5:2: error: returning 'int' makes pointer from integer [-Wint-conversion]",
    ]
    assert re.findall("`xpusdk (.*?)`", misfit_in(log)) == [command]


@pytest.mark.parametrize(
    "cause",
    [
        "OSError: there is no v",
        "  Could NOT find Boost (missing: Boost_INCLUDE_DIR)",
        "ld: cannot find /lib64/libv.so.1: No such file or directory",
        "Dependency v for host machine found: NO. Found 1.6.0 but need: '>=1.7.0'",
    ],
)
def test_the_error_quotes_a_cause_that_stands_far_above_the_end(cause):
    run = logged(lambda _: None, "the build failed", Path())
    log = [*(f"ImportError: {number}" for number in range(3)), cause, *"abcdefghijklm"]
    with pytest.raises(XpusdkError) as raised:
        run(["/bin/sh", "-c", 'printf "%s\\n" "$@"; exit 1', "sh", *log], {}, Path())
    assert cause in raised.value.found
