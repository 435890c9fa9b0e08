"""Where a tested wheel may get its libraries from, and the edit that a failure gives."""

import re
import sys
import tempfile
from pathlib import Path

import pytest

import xpusdk
from support.commands import replace_in
from support.vendor import V, compiled, search_path
from support.wheels import make_wheel
from xpusdk.lockfile.model import WheelTest
from xpusdk.tester import landlock
from xpusdk.tester.conditions import Conditions
from xpusdk.tester.steps import try_wheel

LOAD_OWN = "ctypes.CDLL(__path__[0] + '/own.so').entry()"
OPENS = 'void *dlopen(); int entry(void) {{ if (!dlopen("{}", 2)) {}; return 1; }}'


def outcome(source, own=None, *flags, **conditions):
    files = {"paddle/__init__.py": f"import ctypes, ctypes.util\n{source}"}
    if own:
        files["paddle/own.so"] = compiled(Path("own.so"), own, *flags).read_bytes()
    return try_wheel(make_wheel(files), Conditions(Path(sys.executable), **conditions))


@pytest.fixture
def host():
    return compiled(Path("host/libhost.so.1").absolute(), V, soname="libhost.so.1")


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("way", ["ctypes", "needed", "dlopen", "subprocess"])
def test_a_library_of_the_host_fails_until_the_lockfile_allows_it(host, way):
    child = f"import ctypes; ctypes.CDLL({str(host)!r})"
    arguments = {
        "ctypes": [child],
        "needed": [LOAD_OWN, "int entry() {}", host, search_path("RUNPATH", host.parent)],
        "dlopen": [LOAD_OWN, OPENS.format(host, "")],
        "subprocess": [f"import subprocess; subprocess.run(['python', '-c', {child!r}])"],
    }[way]
    (problem,) = outcome(*arguments).problems
    assert 'host-libraries = ["libhost.so.1"]' in problem.hint
    assert outcome(*arguments, host_libraries=["libhost.so.*"]).status == "passed"


def test_what_python_loads_for_itself_counts_only_if_the_wheel_takes_it_too():
    pytest.importorskip("sqlite3")
    if "libsqlite3.so" not in Path("/proc/self/maps").read_text():
        pytest.skip("this Python has its own SQLite")
    source = "import sqlite3, ssl, os; os.system('ls'); ctypes.CDLL('libm.so.6'); "
    assert outcome(source).status == "passed"
    twin = compiled(Path("twin.so"), V, soname="libsqlite3.so.0").absolute()
    for tested in (
        outcome(source + "ctypes.CDLL('libsqlite3.so.0')"),
        outcome(source + LOAD_OWN, "int entry() {}", twin),
    ):
        assert "libsqlite3" in tested.problems[0].what


def test_without_landlock_a_library_of_the_build_still_fails(host, monkeypatch):
    monkeypatch.setattr(landlock, "version", lambda: 0)
    tested = outcome(f"ctypes.CDLL({str(host)!r})", closed=[host.parent], host_libraries=["*"])
    assert "from a folder of the build" in tested.problems[0].what
    assert not tested.isolated


def test_the_hint_explains_a_tmpfile_that_landlock_denies():
    if not landlock.version():
        pytest.skip("this kernel has no Landlock")
    source = "libc = ctypes.CDLL(None)\nif not libc.tmpfile(): libc.perror(None); raise OSError"
    with tempfile.TemporaryDirectory(dir="/tmp") as store:
        assert "outside /tmp" in outcome(source, closed=[Path(store)]).problems[0].hint
    assert outcome(source).status == "passed"


@pytest.mark.parametrize(("otherwise", "status"), [("", "passed"), ("__builtin_trap()", "failed")])
def test_another_tools_wheel_may_open_a_library_that_it_works_without(host, otherwise, status):
    if not landlock.version():
        pytest.skip("this kernel has no Landlock")
    assert outcome(LOAD_OWN, OPENS.format(host, otherwise), is_foreign=True).status == status


@pytest.mark.slow
def test_a_missing_host_library_leaves_the_wheel_untested(host):
    allowed = {"host_libraries": ["libhost.so.1"]}
    tested = outcome(LOAD_OWN, "int entry() {}", host, **allowed)
    assert (tested.status, tested.reason) == ("untested", "this machine has no usable libhost.so.1")
    assert outcome(LOAD_OWN, "int entry() {}", host).status == "failed"
    probe = "try: ctypes.CDLL('libhost.so.1')\nexcept OSError: pass"
    assert outcome(probe, **allowed).status == "passed"
    assert outcome(probe, table=WheelTest("false"), **allowed).status == "failed"


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    "source",
    [
        "library = ctypes.CDLL('lib%s.so.1' % chr(118))",
        "library = ctypes.CDLL(ctypes.util.find_library(chr(118)))",
        "try: library = ctypes.CDLL('lib%s.so' % chr(118))\nexcept OSError: library = None",
        "def later(ffi): return ffi.dlopen('libv.so.1')",
    ],
    ids=["by-name", "searched", "caught", "never-run"],
)
def test_a_name_that_the_wheel_cannot_answer_fails_with_the_edit_that_mends_it(vendor, source):
    vendor.library()
    compiled(vendor.package / "libown.so", V)
    vendor.lock('dlopen = { "libv.so.1" = ["v"] }')
    (vendor.package / "__init__.py").write_text(f"import ctypes.util\n{source}")
    vendor.installed()
    hint = xpusdk.test([vendor.output]).wheels[0].problems[0].hint
    line, call = re.findall("`(.*?)`", hint)
    replace_in("sdk.lock.toml", "[wheel]\n", f"[wheel]\n{line}\n")
    mended = f"import ctypes, paddle._libs\nassert ctypes.CDLL({call}).v() == 1"
    (vendor.package / "__init__.py").write_text(mended)
    vendor.installed()
    assert xpusdk.test([vendor.output]).wheels[0].status == "passed"


def test_a_name_may_be_tried_before_the_wheels_own_path(vendor):
    vendor.library()
    vendor.lock('dlopen = { "libv.so.1" = ["v"] }')
    source = "ctypes.CDLL(ctypes.util.find_library('v') or __path__[0] + '/libs/libv.so.1').v()"
    (vendor.package / "__init__.py").write_text(f"import ctypes.util\n{source}")
    vendor.installed()
    assert xpusdk.test([vendor.output]).error is None


def test_a_binary_must_not_open_the_hosts_copy_of_a_library_that_the_wheel_has():
    files = {
        "paddle/__init__.py": f"import ctypes\n{LOAD_OWN}",
        "paddle/own.so": compiled(Path("own.so"), OPENS.format("libresolv.so.2", "")).read_bytes(),
    }
    conditions = Conditions(Path(sys.executable))
    assert try_wheel(make_wheel(files), conditions).status == "passed"
    files["paddle/libs/libresolv-0123abcd.so.2"] = compiled(Path("copy.so"), V).read_bytes()
    (problem,) = try_wheel(make_wheel(files), conditions).problems
    assert 'dlopen = { "libresolv.so.2" = [] }' in problem.hint
