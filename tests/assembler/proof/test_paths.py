"""Data and programs that a wheel names, and that only an installer would put in place."""

from pathlib import Path

import pytest

import xpusdk
from standin.compiler import shared_library
from support.commands import cli, fails, replace_in, said
from support.indexes import conda_package
from support.wheels import assemble, contents, make_wheel

OPENS = 'int access(char *, int); int v(void) { return access("%s", 4); }'


def released(vendor, path, held, uses=""):
    vendor.library("libv.so.1", OPENS % path, "-lc")
    (file := vendor.top / "sdk" / held).parent.mkdir(parents=True, exist_ok=True)
    file.write_text("data")
    vendor.extension()
    vendor.lock(f'link = ["libv.so"]\n{uses}')


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize(
    ("path", "held", "named"),
    [
        ("/usr/share/v/v.conf", "usr/share/v/v.conf", "usr/share/v/v.conf"),
        ("/etc/v.conf", "etc/v.conf", "etc/v.conf"),
        ("/opt/v/models/%s.bin", "opt/v/models/a.bin", "opt/v/models"),
        ("/usr/local/v/share/v/", "share/v/table", "usr/local/v/share/v"),
        ("usage: see /var/lib/v/db", "var/lib/v/db", "var/lib/v/db"),
    ],
)
def test_data_that_the_archive_holds_fails_until_the_project_does_without(
    vendor, path, held, named
):
    released(vendor, path, held)
    assert f'unused-paths = ["{named}"]' in fails("wheel", vendor.wheel())
    released(vendor, path, held, f'unused-paths = ["{named}"]')
    assert (vendor.installed() / "libs/libv.so.1").exists()


def test_check_warns_of_a_wheel_that_was_written_without_its_data(vendor, monkeypatch):
    released(vendor, "/etc/v.conf", "etc/v.conf")
    monkeypatch.setattr("xpusdk.assembler.assemble.require_data", lambda *_: None)
    (wheel,) = xpusdk.wheel([vendor.wheel()]).wheels
    assert "libv.so.1 will not find etc/v.conf" in cli("check", wheel.path).stderr
    assert "libv.so.1 will not find etc/v.conf" in fails("check", "--strict", wheel.path)


@pytest.mark.quick_cases(4)
@pytest.mark.parametrize(
    ("path", "held"),
    [
        ("/etc/other.conf", "etc/v.conf"),
        ("/usr/share", "usr/share/v/table"),
        ("/usr/share/locale", "usr/share/locale/de/v.mo"),
        ("/usr/include/v/v.h", "usr/include/v/v.h"),
        ("%s/../share/v/table", "share/v/table"),
        ("/share/v/table", "share/v/table"),
        ("https://example.com/share/v/table", "share/v/table"),
    ],
)
def test_other_paths_need_no_word(vendor, path, held):
    released(vendor, path, held)
    assert (vendor.installed() / "libs/libv.so.1").exists()


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    "command",
    [
        "['v-config', '--libs']",
        "[path_of('v-config', top)]",
        "shutil.which('v-config')",
        "'v-config'",
        "pathlib.Path('v-config')",
        "dict(cmd='v-config')",
    ],
)
def test_pure_python_that_runs_a_program_of_its_package_is_refused(command):
    add_package_with_programs()
    source = f"import subprocess\ncommand = {command}\nvalue = {{}}['key']"
    wheel = make_wheel({"paddle/find.py": source}, "py3-none-any")
    assert 'unused-paths = ["bin/v-config"]' in fails("wheel", wheel)
    replace_in("sdk.lock.toml", "[wheel]", '[[uses]]\nunused-paths = ["bin/v-config"]\n[wheel]')
    cli("wheel", wheel)


def test_a_program_that_is_run_only_on_another_system_is_not_needed():
    add_package_with_programs()
    source = (
        "import subprocess, sys\nif sys.platform %s 'darwin':\n    subprocess.run(['v-config'])"
    )
    cli("wheel", make_wheel({"paddle/find.py": source % "=="}, "py3-none-any"))
    wheel = make_wheel({"paddle/find.py": source % "!="}, "py3-none-any")
    assert "runs v-config" in fails("wheel", wheel)


def add_package_with_programs():
    library = shared_library("int v;", soname="libv.so")
    conda_package("v", "1", {"lib/libv.so": library, "bin/v-config": "#!/bin/sh", "bin/key": ""})
    Path("pyproject.toml").write_text('[project]\nname = "paddle"\n')
    cli("add", "v", "conda:v", "--channel", "channel")


RUNS = 'int %s(char *); int v(void) { return %s("%s"); }'


def drafted_with_programs(function, text):
    """v links libzip, and depends on zip and on paint too, which have programs."""
    needs = {"libzip.so": shared_library("int zip;", soname="libzip.so")}
    library = shared_library(RUNS % (function, function, text), soname="libv.so", needs=needs)
    conda_package("libzip", "1", {"lib/libzip.so": needs["libzip.so"]})
    conda_package("zip", "1", {"bin/zip": "#!/bin/sh"}, "libzip")
    conda_package("paint", "1", {"bin/draw": "#!/bin/sh"})
    conda_package("v", "1", {"lib/libv.so": library}, "paint >=1", "zip")
    Path("pyproject.toml").write_text('[project]\nname = "paddle"\n')
    cli("add", "v", "conda:v", "--channel", "channel")
    replace_in("sdk.lock.toml", "[wheel]", '[[uses]]\nunused-paths = ["bin"]\n[wheel]')
    return make_wheel(tag="py3-none-any")


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("text", ["draw", "draw -q %s"])
def test_a_library_that_runs_a_program_of_its_dependency_is_refused(text):
    wheel = drafted_with_programs("system", text)
    assert 'unused-paths = ["bin/draw"]' in fails("wheel", wheel)
    replace_in("sdk.lock.toml", '["bin"]', '["bin/draw"]')
    cli("wheel", wheel)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "text"),
    [("puts", "draw"), ("system", "drawing"), ("system", "cannot draw"), ("system", "zip -r")],
)
def test_other_words_are_no_programs(function, text):
    cli("wheel", drafted_with_programs(function, text))


def drafted_with_plugins(function, users, is_apart=False):
    """libpix has plugins, and no path for them. Each of `users` links the one before it."""
    source = f"int dlopen(), {function}(); int pix(void) {{ return dlopen() + {function}(); }}"
    below, data = "pix", shared_library(source, soname="libpix.so")
    plugin = shared_library("int bmp;", needs={"libpix.so": data})
    plugins = {"lib/pix-2/loaders/bmp.so": plugin}
    if is_apart:
        conda_package("bmp", "1", {**plugins, "lib/viewer/pix.so": plugin + b"\0"})
        conda_package("pix", "1", {"lib/libpix.so": data}, "bmp")
    else:
        conda_package("pix", "1", {"lib/libpix.so": data, **plugins})
    for name in users:
        data = shared_library(
            f"int {name};", soname=f"lib{name}.so", needs={f"lib{below}.so": data}
        )
        conda_package(name, "1", {f"lib/lib{name}.so": data}, below)
        below = name
    Path("pyproject.toml").write_text('[project]\nname = "paddle"\n')
    return said("add", "v", "conda:v", "--channel", "channel"), make_wheel(tag="py3-none-any")


@pytest.mark.parametrize(("soname", "is_refused"), [("libR.so", True), ("libv.so", False)])
def test_a_languages_modules_are_plugins_only_of_its_interpreter(soname, is_refused):
    library = shared_library("int dlopen(); int v(void) { return dlopen(); }")
    module = shared_library("int methods;", needs={soname: library})
    conda_package("v", "1", {f"lib/{soname}": library, "lib/R/library/methods.so": module})
    Path("pyproject.toml").write_text('[project]\nname = "paddle"\n')
    cli("add", "v", "conda:v", "--channel", "channel")
    done = cli("wheel", make_wheel(tag="py3-none-any"), code=int(is_refused))
    assert ("will not find its plugins in lib/R" in done.stderr) == is_refused


def test_plugins_that_a_direct_dependency_cannot_find_are_refused():
    _, wheel = drafted_with_plugins("getpid", ["v"])
    assert 'unused-paths = ["lib/pix-2"]' in fails("wheel", wheel)
    replace_in("sdk.lock.toml", "[wheel]", '[[uses]]\nunused-paths = ["lib/pix-2"]\n[wheel]')
    cli("wheel", wheel)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "users", "is_shipped"), [("getpid", ["svg", "v"], False), ("dladdr", ["v"], True)]
)
@pytest.mark.parametrize("is_apart", [False, True], ids=["its-package", "another-package"])
def test_other_plugins_with_no_path_are_drafted(function, users, is_shipped, is_apart):
    draft, wheel = drafted_with_plugins(function, users, is_apart)
    assert "viewer" not in draft
    assert ("wheels do without lib/pix-2" in draft) != is_shipped
    assert ("paddle/_sdk/lib/pix-2/loaders/bmp.so" in contents(assemble(wheel))) == is_shipped
