"""What `add` guesses from an archive and a project."""

from pathlib import Path

import pytest

from standin.archive import write_archive
from standin.compiler import shared_library
from standin.makeself import installer
from support.archives import snapshot
from support.commands import as_json, cli, fails, said
from support.wheels import assemble, contents, make_wheel
from xpusdk.draft.names import library_dir_for


def library(name="libv.so", source="int v;", **options):
    return shared_library(source, soname=name, flags=["-nostdlib"], **options)


def added(files, *flags):
    write_archive(Path("v-1.0.tar.gz"), "v", files)
    return said("add", "v", "v-1.0.tar.gz", *flags)


def tree_files():
    cli("fetch")
    tops = [top for top in ("lib", "include") if Path("xpu", top).exists()]
    return sorted(path for path, (kind, _) in snapshot("xpu", *tops).items() if kind != "folder")


@pytest.mark.parametrize("package", ["real", "src/real"])
def test_libraries_go_into_the_projects_real_package(package):
    Path("pyproject.toml").write_text('[project]\nname = "py-real-thing"\n')
    for folder in (package, "Tests", "docs", "build_support", *["checks"] * ("src" in package)):
        Path(folder).mkdir(parents=True)
        Path(folder, "__init__.py").touch()
    assert 'library-dir = "real/libs"' in added({"lib/libv.so": library()})


@pytest.mark.parametrize(
    ("setup", "package"),
    [
        ('packages = ["mariadb"]  # names for pkg-config', "Real"),
        ('setup(packages=["mapped"], package_dir={"mapped": "lib"})', "mapped"),
        ('setup(packages=["mapped"], package_dir=dict(mapped="lib"))', "mapped"),
        ('DATA = {"package_dir": {"game": "src/Real", "game.sub": "src/Real/sub"}}', "game"),
        ('setup(package_dir={"": "src"})', "Real"),
    ],
)
def test_a_name_in_setup_py_counts_only_if_it_is_a_package(setup, package):
    Path("setup.py").write_text(setup)
    Path("src/Real").mkdir(parents=True)
    Path("src/Real/__init__.py").touch()
    assert f'library-dir = "{package}/libs"' in added({"lib/libv.so": library()})


@pytest.mark.parametrize(
    ("files", "folder"),
    [
        ({"setup.py": "Extension('real._c', [])", "aids/__init__.py": ""}, "real/libs"),
        ({"setup.py": "Extension(name='bare')", "buildutils/__init__.py": ""}, "bare.libs"),
        ({"setup.py": "import aids\nExtension('bare')", "aids/__init__.py": ""}, "bare.libs"),
        ({"setup.py": "import thing", "thing/__init__.py": ""}, "thing/libs"),
        ({"aids/__init__.py": "", "thing/__init__.py": ""}, "thing/libs"),
        ({"a.egg-info/top_level.txt": "b\n", "a/__init__.py": "", "b/__init__.py": ""}, "b/libs"),
        ({"a.egg-info/top_level.txt": "a\npy_thing\n", "a/__init__.py": ""}, "py_thing.libs"),
        (
            {"pyproject.toml": 'tool.scikit-build.wheel.packages = ["src/b"]', "a/__init__.py": ""},
            "b/libs",
        ),
    ],
)
def test_a_helper_of_the_build_does_not_get_the_libraries(files, folder):
    for path, text in {"PKG-INFO": "Name: py-thing", **files}.items():
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text(text)
    assert library_dir_for(Path.cwd()) == folder


def test_only_the_distros_architecture_is_taken():
    added(
        {
            "usr/lib/aarch64-linux-gnu/libv.so": library(arch="aarch64"),
            "usr/lib/x86_64-linux-gnu/libv.so": (native := library()),
            "usr/include/v.h": "#include <vconf.h>\n",
            "usr/include/x86_64-linux-gnu/vconf.h": "",
        },
        "--distro",
        "mine",
    )
    assert as_json("fetch")["distro"] == "mine"
    assert Path("xpu/lib/libv.so").read_bytes() == native
    cli("run", "--", "cc", "-fsyntax-only", "-xc", "xpu/include/v.h")


def test_python_modules_are_not_vendored_and_data_is_mentioned():
    module = library("_v.cpython-311-x86_64-linux-gnu.so", "int PyInit__v;")
    files = {"lib/libv.so": library(), "lib/_v.cpython-311-x86_64-linux-gnu.so": module}
    Path("pyproject.toml").write_text('[project]\nname = "paddle"\n')
    assert "model.bin" in added({**files, "lib/model.bin": "weights"})
    assert not [name for name in contents(assemble(make_wheel())) if "cpython" in name]


def test_a_folders_name_is_not_a_glob_and_a_path_may_go_up(monkeypatch):
    write_archive(Path("v-1.0.tar.gz"), "v", {"x[64]/lib/libv.so": library(), "README": ""})
    Path("project").mkdir()
    monkeypatch.chdir("project")
    cli("add", "v", "../v-1.0.tar.gz")
    assert tree_files() == ["lib/libv.so"]


def test_an_escaped_version_is_found_and_bumped():
    for version in ("1.0+a", "1.1+b"):
        write_archive(
            Path(f"mirror/sdk.example.com/v-{version}.tar.gz"),
            "v",
            {"lib/libv.so": library(), "V": version},
        )
    cli("add", "v", "https://sdk.example.com/v-1.0%2Ba.tar.gz")
    assert as_json("bump", "v=1.1+b")["pinned"][0]["url"].endswith("/v-1.1%2Bb.tar.gz")


def test_a_version_that_changes_no_url_is_refused():
    write_archive(Path("latest.tar.gz"), "v", {"lib/libv.so": library()})
    cli("add", "v", "latest.tar.gz", "--version", "1.5")
    assert "would have the same URL" in fails("bump", "v=2")


def test_a_new_url_may_have_another_format():
    Path("mirror/sdk.example.com").mkdir(parents=True)
    write_archive(Path("mirror/sdk.example.com/v-1.0.tar.gz"), "v", {"lib/libv.so": library()})
    write_archive(Path("payload"), "lib", {"libv.so": library()})
    Path("mirror/sdk.example.com/v-2.0.run").write_bytes(installer(Path("payload").read_bytes()))
    cli("add", "v", "https://sdk.example.com/v-1.0.tar.gz")
    cli("bump", "v=2.0", "--url", "v=https://sdk.example.com/v-2.0.run")
    assert tree_files() == ["lib/libv.so"]
