"""What a test installs, imports and runs, and what it keeps out."""

import os
import sys
import sysconfig
from pathlib import Path

import pytest

import xpusdk
from standin.real import real_wheel
from support.commands import as_json, cli, fails, lacking, run, said
from support.indexes import index_wheel
from support.vendor import compiled
from support.wheels import INFO, make_wheel
from xpusdk.fetcher.client import open_client
from xpusdk.lockfile.model import WheelTest
from xpusdk.operations.test import require_working
from xpusdk.project import open_project
from xpusdk.settings import Config
from xpusdk.tester import landlock
from xpusdk.tester.conditions import Conditions, Sysroot
from xpusdk.tester.steps import try_wheel

INIT = "paddle/__init__.py"
CRASH = "import ctypes; ctypes.string_at(0)"


def outcome(files, command=None, **options):
    (tested,) = xpusdk.test([make_wheel(files)], command=command, **options).wheels
    return tested


def requiring(*requirements, field="Requires-Dist"):
    lines = "".join(f"{field}: {each}\n" for each in requirements)
    return {f"{INFO}/METADATA": f"Metadata-Version: 2.1\nName: paddle\nVersion: 1.0\n{lines}"}


def extension(name, body=""):
    source = f"""#include <Python.h>
    static PyModuleDef module = {{PyModuleDef_HEAD_INIT, "{name}"}};
    PyMODINIT_FUNC PyInit_{name}(void) {{ {body}; return PyModule_Create(&module); }}"""
    return compiled(Path(f"{name}.so"), source, f"-I{sysconfig.get_path('include')}").read_bytes()


def test_top_level_packages_and_extension_modules_are_imported():
    files = {
        "paddle/deep/good.abi3.so": extension("good"),
        "paddle/libplain.so": compiled(Path("plain.so"), "int v;").read_bytes(),
        "paddle/unused.py": "1 / 0",
        "paddle-1.0.data/platlib/bare.so": extension("bare"),
        "space/inner/__init__.py": "",
        "single.py": "import sys; assert not sys.argv[1:]",
        "setup.py": "1 / 0",
    }
    result = as_json("test", make_wheel(files), "--offline")
    (wheel,) = result["wheels"]
    assert (result["ok"], wheel["status"]) == (True, "passed")
    assert wheel["imported"] == ["bare", "paddle", "paddle.deep.good", "single", "space.inner"]


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize(
    ("source", "command", "message"),
    [
        (CRASH, None, "the import of paddle crashed with SIGSEGV"),
        ("raise ValueError('the cause')", None, "ValueError: the cause"),
        ("import os; os._exit(0)", None, "the import of paddle failed"),
        ("import atexit, os; atexit.register(os.abort)", None, "paddle, crashed with SIGABRT"),
        ("import pytest", None, "No module named 'pytest'"),
        ("", f"python -c '{CRASH}'; exit $?", "command crashed with SIGSEGV"),
        ("", "echo the cause; exit 3", "exit code 3\n      found     the cause"),
    ],
    ids=["crash", "error", "exit", "at-exit", "our-package", "command-crash", "command"],
)
def test_a_failure_quotes_its_cause(source, command, message):
    flags = ["--command", command] if command else []
    assert message in fails("test", make_wheel({INIT: source}), *flags)


def test_each_extension_that_crashes_is_named():
    crash = "*(volatile int *)0 = 1"
    bodies = {"a": crash, "b": "", "c": crash}
    tested = outcome({f"paddle/{name}.so": extension(name, body) for name, body in bodies.items()})
    assert [each.what for each in tested.problems] == [
        f"the import of paddle.{name} crashed with SIGSEGV" for name in "ac"
    ]


@pytest.mark.slow
def test_an_optional_subpackage_and_a_circle_of_imports_are_no_faults():
    files = {
        "paddle/plugin/__init__.py": "import absent",
        "paddle/plugin/a.so": extension("a"),
        "paddle/front.py": "from paddle.back import name",
        "paddle/back.py": "import paddle.front\nname = 1",
    }
    tested = outcome(files)
    assert (tested.status, tested.imported) == ("passed", ("paddle",))
    assert outcome({**files, "paddle/plugin/__init__.py": "import paddle.absent"}).problems
    for module, status in (("paddle.back", "passed"), ("paddle.plugin.a", "failed")):
        conditions = Conditions(Path(sys.executable), WheelTest(imports=(module,)))
        assert try_wheel(make_wheel(files), conditions).status == status


def test_nothing_of_the_caller_reaches_the_test(monkeypatch):
    Path("paddle.py").write_text("1 / 0")
    for name in ("PYTHONPATH", "LD_LIBRARY_PATH", "SECRET", "HOME"):
        monkeypatch.setenv(name, os.getcwd())
    check = f"import os; assert not os.listdir() and {os.getcwd()!r} not in os.environ.values()"
    assert outcome({INIT: check}, "python -c 'import paddle'").status == "passed"


@pytest.mark.parametrize(("end", "status"), [("sleep 60", "failed"), ("true", "passed")])
def test_no_process_outlives_the_test(end, status):
    pid = Path("pid").absolute()
    child = f"(setsid sh -c 'echo $$ > {pid}; exec sleep 60' &); until [ -s {pid} ]; do :; done"
    assert outcome({}, f"{child}; {end}", timeout=3).status == status
    process = Path(f"/proc/{pid.read_text().strip()}/status")
    assert not process.exists() or "zombie" in process.read_text()


def test_the_lockfile_gives_the_command_the_requirements_and_the_imports(vendor, monkeypatch):
    vendor.library()
    vendor.lock()
    make_wheel(name="helper", tag="py3-none-any", folder="links")
    monkeypatch.setenv("PIP_FIND_LINKS", "links")
    project = Path("a project's folder")
    project.mkdir()
    (project / "work.py").write_text("import helper, paddle")
    table = "command = 'python \"{project}/work.py\" && python {project}/work.py'\n"
    table += 'requires = ["helper"]\nimports = ["paddle"]\n'
    (project / "sdk.lock.toml").write_text(f"{Path('sdk.lock.toml').read_text()}[test]\n{table}")
    wheel = make_wheel({"broken.py": "1 / 0"})
    assert "work.py" in said("test", wheel, "--offline", "--lockfile", project / "sdk.lock.toml")


@pytest.mark.slow
def test_a_dependency_comes_from_the_given_wheels_or_leaves_the_wheel_untested():
    needs = requiring("helper", "other; python_version < '3'", "more; extra == 'all'")
    wheel, helper = make_wheel({INIT: "import helper", **needs}), make_wheel(name="helper")
    both = as_json("test", wheel, helper, "--offline", "--command", "python -c 'import paddle'")
    assert [each["status"] for each in both["wheels"]] == ["passed", "passed"]
    (alone,) = as_json("test", wheel, "--offline")["wheels"]
    assert (alone["status"], alone["reason"].split()[-1]) == ("untested", "helper")


def test_what_venv_installs_is_there_for_a_wheel_that_needs_it():
    if not any(Path(sysconfig.get_path("stdlib")).glob("ensurepip/_bundled/*.whl")):
        pytest.skip("this Python bundles no pip")
    assert outcome({INIT: "import pip"}).status == "passed"


def test_a_pinned_provider_comes_from_the_store():
    Path("pyproject.toml").write_text('[project]\nname = "paddle"\n')
    provider = index_wheel("1.0", "manylinux2014_x86_64")
    cli("add", "v", "pypi:vlib", "--index-url", "index", "--depend")
    Path(provider).unlink()
    wheel = make_wheel({INIT: "import vlib", **requiring("vlib ==1.0")})
    assert ": passed" in said("test", wheel, "--offline")


def test_a_split_wheel_finds_its_sdk_wheel(vendor):
    vendor.library()
    vendor.extension()
    (vendor.package / "__init__.py").write_text("import ctypes; ctypes.CDLL(__path__[0]+'/ext.so')")
    vendor.lock()
    cli("wheel", vendor.wheel(), "--split", "paddle-sdk")
    assert ": passed" in said("test", *Path("wheelhouse").glob("paddle-*"), "--offline")


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("place", ["xpu/lib/libv.so.1", "store/file", "build/file", "link"])
def test_the_folders_of_the_build_are_closed(vendor, place):
    if not landlock.version():
        pytest.skip("this kernel has no Landlock")
    vendor.library()
    vendor.lock()
    xpusdk.fetch()
    Path("build").mkdir()
    for name in ("store/file", "build/file"):
        Path(name).touch()
    Path("link").symlink_to("store/file")
    (problem,) = outcome({INIT: f"open({os.path.abspath(place)!r})"}).problems
    assert "Permission denied" in problem.found
    moves = "mkdir d && touch f && ln f d/f && cat d/f {project}/sdk.lock.toml"
    assert outcome({}, moves).status == "passed"


def test_a_test_may_move_files_on_a_kernel_whose_landlock_forbids_that(monkeypatch):
    """A newer kernel acts as version 1 does if the ruleset does not name moves."""
    if not landlock.version():
        pytest.skip("this kernel has no Landlock")
    monkeypatch.setattr(landlock, "version", lambda: 1)
    tested = outcome({}, "mkdir d && touch f && ln f d/f")
    assert (tested.status, tested.isolated) == ("passed", False)
    assert outcome({}).isolated


def test_wheels_for_other_machines_and_bad_inputs():
    assert "untested" in said("test", make_wheel(tag="py3-none-manylinux2014_s390x"))
    assert "another Python" in fails("test", make_wheel(tag="cp27-cp27mu-linux_x86_64"))
    assert "cannot be installed" in fails("test", make_wheel({"paddle-1.0.data/odd/x": ""}))
    assert "no Python" in said("test", make_wheel(), "--python", "./absent", code=2)
    assert "--python" not in fails("test", "absent-1-py3-none-any.whl")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (requiring(">=3.99", field="Requires-Python"), "for another Python"),
        (requiring("x; python_version ~= '3'"), "cannot be evaluated"),
        ({f"{INFO}/entry_points.txt": "[console_scripts]\na = b"}, "entry_points.txt"),
        ({f"{INFO}/entry_points.txt": "a = b:c"}, "entry_points.txt"),
    ],
    ids=["python", "marker", "script", "section"],
)
def test_a_wheel_that_pip_would_not_install_fails(files, message):
    assert message in outcome(files).problems[0].what


def test_pips_settings_may_name_relative_paths_and_the_folder_may_have_a_pip(monkeypatch):
    for version in ("1.0", "2.0"):
        files = {"helper/__init__.py": f"assert {version} == 1"}
        make_wheel(files, "py3-none-any", "links", "helper", version)
    Path("constraints.txt").write_text("helper==1.0")
    Path("pip.py").write_text("1 / 0")
    monkeypatch.setenv("PIP_FIND_LINKS", "links")
    monkeypatch.setenv("PIP_FORCE_REINSTALL", "1")
    monkeypatch.setenv("PIP_CONSTRAINT", "constraints.txt")
    wheel = make_wheel({INIT: "import helper", **requiring("helper")})
    assert ": passed" in said("test", wheel, "--offline")


def test_a_build_is_stopped_by_a_wheel_that_fails(vendor):
    vendor.library()
    vendor.lock()
    config, options = Config(), {"python": Path(sys.executable), "source": Path.cwd()}
    with open_client(config) as client:
        context = open_project(config), config, client
        assert require_working([make_wheel()], *context, **options)[0].status == "passed"
        with pytest.raises(xpusdk.XpusdkError, match="SIGSEGV"):
            require_working([make_wheel({INIT: CRASH})], *context, **options)


def other(variable):
    return [Path(each) for each in os.environ.get(variable, "").split(":") if each] or lacking(
        f"{variable} is not set"
    )


def test_other_pythons():
    for python in other("TEST_PYTHONS"):
        prefix = os.fspath(python.resolve().parents[1])
        check = (
            f"import sqlite3, ssl, os, sys; assert os.path.samefile(sys.base_prefix, {prefix!r})"
        )
        assert outcome({INIT: check}, python=python).status == "passed"
        assert outcome({INIT: "import ctypes as c; c.CDLL('libffi.so.8')"}, python=python).problems


@pytest.mark.slow
def test_other_pythons_take_their_own_tags_and_get_a_pip_that_suits_them():
    make_wheel(name="helper", tag="py3-none-any", folder="links")
    for python in other("TEST_PYTHONS"):
        code = "import sys; print('cp3{0}-cp3{0}{1}'.format(sys.version_info[1], sys.abiflags))"
        tag = f"{run(python, '-c', code).stdout.strip()}-manylinux2014_x86_64"
        wheel = make_wheel({INIT: "import helper", **requiring("helper")}, tag)
        conditions = Conditions(python, pip_variables={"PIP_FIND_LINKS": "links"}, offline=True)
        assert try_wheel(wheel, conditions).status == "passed"


def test_the_wheel_and_its_subprocesses_run_on_the_old_glibc():
    python = other("TEST_PYTHONS")[0]
    # As in a toolchain, the runtime folder has links into a closed one.
    (runtime := Path("toolchain/runtime").absolute()).mkdir(parents=True)
    (runtime / "libstdc++.so.6").symlink_to(compiled(runtime.parent / "cxx.so", "int v;"))
    call = "int {0}(); int entry(void) {{ return {0}(); }}"
    for prefix in other("TEST_SYSROOTS"):
        root = next(prefix.glob("*/sysroot"))
        version = next(root.glob("lib64/libc-*.so")).stem.removeprefix("libc-")
        check = f'import os; assert os.confstr("CS_GNU_LIBC_VERSION") == "glibc {version}"'
        table = WheelTest(f"ls / && python3 -c '{check}'")
        closed = [python.parents[2], Path("toolchain")]
        conditions = Conditions(python, table, sysroot=Sysroot(root, [runtime]), closed=closed)
        for function, status in (("getpid", "passed"), ("gettid", "failed")):
            library = compiled(Path("own.so"), call.format(function), "-lc").read_bytes()
            source = "import ctypes, ssl; ctypes.CDLL(__path__[0] + '/own.so')"
            files = {INIT: source, "paddle/own.so": library}
            tested = try_wheel(make_wheel(files, "py3-none-manylinux2014_x86_64"), conditions)
            assert (tested.status, tested.glibc) == (status, version), tested.problems
        assert "GLIBC_2.30" in tested.problems[0].found


def test_a_wheel_that_promises_a_newer_glibc_runs_on_this_machines():
    root = next(other("TEST_SYSROOTS")[0].glob("*/sysroot"))
    for python in (other("TEST_PYTHONS")[0], Path(sys.executable)):
        notes, wheel = [], make_wheel(tag="py3-none-manylinux_2_31_x86_64")
        tested = try_wheel(wheel, Conditions(python, sysroot=Sysroot(root)), notes.append)
        assert tested.status == "passed"
        assert "cannot be tested on the oldest glibc" in notes[0].text


@pytest.mark.pypi
@pytest.mark.parametrize(
    ("requirement", "work"),
    [
        ("numpy==2.2.6", "import numpy; numpy.linalg.inv(numpy.eye(3))"),
        ("pillow==11.3.0", 'from PIL import Image; Image.new("RGB", (9, 9)).save("a.jpg")'),
    ],
    ids=["numpy", "pillow"],
)
def test_real_wheels_pass(requirement, work):
    assert "FAILED" not in said("test", real_wheel(requirement), "--command", f"python -c '{work}'")
