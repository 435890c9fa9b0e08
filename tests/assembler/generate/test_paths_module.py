"""conda's libraries find their data, plugins and certificates wherever a wheel is installed."""

import re
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

from standin.compiler import shared_library
from support import projects
from support.commands import cli, fails, python, replace_in, run, said
from support.indexes import PREFIX, conda_package
from support.wheels import assemble, contents, make_wheel, unpacked

ADD = ("add", "v", "conda:v", "--channel", "channel")
CALL = "import ctypes, {0}; print(ctypes.CDLL({0}.__path__[0] + '/ext.so').entry())"
READS = f"""
void *fopen(char *, char *); int fgetc(void *);
int v(void) {{ void *file = fopen("{PREFIX}/PATH", "r"); return file ? fgetc(file) - 48 : -1; }}
"""
MODULE = """#include <Python.h>
int v(void);
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "bare"};
PyMODINIT_FUNC PyInit_bare(void) {
    PyObject *made = PyModule_Create(&module);
    PyModule_AddIntConstant(made, "value", v());
    return made;
}"""


@pytest.fixture(autouse=True)
def project():
    Path("pyproject.toml").write_text('[project]\nname = "paddle"\n')


def release(path="share/v/table", files=None, source=READS):
    library = shared_library(source.replace("PATH", path), soname="libv.so")
    conda_package("data", "1", {"share/v/table": "1"} if files is None else files)
    conda_package("v", "1", {"lib/libv.so": library}, "data")
    return library


def built(library, start=b"", name="paddle"):
    extension = shared_library(
        "int v(void); int entry(void) { return v(); }", needs={"libv.so": library}
    )
    return make_wheel({f"{name}/__init__.py": start, f"{name}/ext.so": extension}, name=name)


def answer(wheel, folder="site"):
    return python(CALL.format("paddle"), site=unpacked(wheel, folder)).stdout


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    "start",
    [
        b"",
        b"# No line end",
        b'\xef\xbb\xbf"""Text."""\r\nfrom __future__ import annotations\r\n@id\r\nclass A: pass',
        b"# coding: latin-1\n'\xe9'; import os",
    ],
)
def test_the_data_of_a_dependency_is_found_with_no_edit(start):
    library = release()
    assert "a library names share/v/table" in said(*ADD)
    wheel = assemble(built(library, start))
    cli("check", "--strict", wheel)
    assert answer(wheel) == "1\n"
    first = wheel.read_bytes()
    assert assemble(shutil.move(wheel, "dist/" + wheel.name)).read_bytes() == first


@pytest.mark.slow
def test_two_wheels_with_one_library_each_get_their_own_data():
    sites = []
    for name, value in (("paddle", "1"), ("other", "2")):
        for folder in ("channel", "wheelhouse"):
            shutil.rmtree(folder, ignore_errors=True)
        Path("sdk.lock.toml").unlink(missing_ok=True)
        Path("pyproject.toml").write_text(f'[project]\nname = "{name}"\n')
        library = release(files={"share/v/table": value})
        cli(*ADD)
        sites.append(str(unpacked(assemble(built(library, name=name)), f".site-{name}")))
    code = f"{CALL.format('paddle')}; {CALL.format('other')}"
    assert python(code, site=":".join(sites)).stdout == "1\n2\n"


@pytest.mark.slow
def test_a_plugin_brings_what_it_needs_and_one_that_cannot_load_stays_out():
    codec = shared_library("int codec(void) { return 7; }", soname="libcodec.so")
    calls = "int codec(void); int p(void) { return codec(); }"
    files = {
        "lib/libcodec.so": codec,
        "lib/plugins/p.so": shared_library(calls, needs={"libcodec.so": codec}),
        "lib/plugins/lacking.so": shared_library(
            calls, needs={"libgone.so": shared_library("int codec;")}
        ),
        "lib/plugins/libq.so.3.0.0": shared_library("int q;", soname="libq.so.3"),
        "lib/plugins/libq.so.3": Path("libq.so.3.0.0"),
        "lib/plugins/unlinked.so": shared_library("extern int x; int p(void) { return x; }"),
    }
    source = f"""void *dlopen(char *, int), *dlsym(void *, char *);
    int sprintf(char *, const char *, ...);
    int v(void) {{
        char path[999]; sprintf(path, "{PREFIX}/PATH", "p");
        return ((int (*)(void)) dlsym(dlopen(path, 2), "p"))();
    }}"""
    library = release("lib/plugins/%s.so", files, source)
    assert "without lib/plugins/lacking.so" in said(*ADD)
    wheel = assemble(built(library))
    assert answer(wheel) == "7\n"
    cli("check", "--strict", wheel)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("hosts", ["2", None])
def test_the_hosts_certificates_come_first(hosts, monkeypatch):
    library = release("ssl/cacert.pem", {"ssl/cacert.pem": "1"})
    cli(*ADD)
    wheel = assemble(built(library))
    monkeypatch.setenv("SSL_CERT_FILE", str(Path("host.pem").absolute()))
    if hosts:
        Path("host.pem").write_text(hosts)
    assert answer(wheel) == f"{hosts or 1}\n"


def test_a_bare_extension_and_a_split_find_the_data():
    library = release()
    cli(*ADD)
    replace_in("sdk.lock.toml", "paddle/_sdk", "bare/_sdk")
    flags = ["-I" + sysconfig.get_path("include")]
    extension = shared_library(MODULE, needs={"libv.so": library}, flags=flags)
    tag = "cp{0}{1}-cp{0}{1}-linux_x86_64".format(*sys.version_info)
    cli("wheel", make_wheel({"bare.so": extension}, tag, name="bare"), "--split", "bare-sdk")
    wheels = list(Path("wheelhouse").iterdir())
    cli("check", "--strict", *wheels)
    site = ":".join(str(unpacked(each, f"site{n}")) for n, each in enumerate(wheels))
    assert python("import bare; print(bare.value)", site=site).stdout == "1\n"


def test_under_a_path_that_is_too_long_the_import_says_why():
    library = release()
    cli(*ADD)
    site = unpacked(assemble(built(library)), "x" * 230)
    assert "a path as long as" in python("import paddle", site=site, code=1).stderr


def test_data_that_is_left_out_fails_until_the_project_does_without_it():
    library = release()
    cli(*ADD)
    replace_in("sdk.lock.toml", 'prefix-files = ["share/v/table"]', "#")
    assert "will not find share/v/table" in fails("wheel", built(library))
    replace_in("sdk.lock.toml", "\n#\n", '\nunused-paths = ["share/v"]\n')
    assert "paddle/_sdk/share/v/table" not in contents(assemble(built(library)))


def test_data_that_a_step_puts_where_a_library_looks_must_ship():
    library = release(files={"share/other/table": "1"})
    cli(*ADD)
    step = '[[steps]]\ncomponent = "v"\ncopy = { "share/other/*" = "share/v" }\n'
    replace_in("sdk.lock.toml", "[[uses]]", f"{step}[[uses]]")
    assert "will not find share/v/table" in fails("wheel", built(library))
    replace_in("sdk.lock.toml", "[[uses]]", '[[uses]]\nprefix-files = ["share/v"]')
    replace_in("sdk.lock.toml", 'library-dir = "paddle/libs"', 'prefix = "paddle/_sdk"')
    assert answer(assemble(built(library))) == "1\n"


def test_a_folder_that_a_step_fills_may_ship_by_a_glob():
    library = release("share/v", {"share/other/table": "1"})
    cli(*ADD)
    step = '[[steps]]\ncomponent = "v"\ncopy = { "share/other/*" = "share/v" }\n'
    replace_in("sdk.lock.toml", "[[uses]]", f'{step}[[uses]]\nprefix-files = ["share/v/*"]')
    replace_in("sdk.lock.toml", 'library-dir = "paddle/libs"', 'prefix = "paddle/_sdk"')
    assert "paddle/_sdk/share/v/table" in contents(assemble(built(library)))


def test_a_library_of_opengl_finds_the_data_that_ships():
    library = shared_library(READS.replace("PATH", "share/v/table"), soname="libEGL.so")
    conda_package("v", "1", {"lib/libEGL.so": library, "share/v/table": "1"})
    cli(*ADD)
    source = "int v(void); int entry(void) { return v(); }"
    extension = shared_library(source, needs={"libEGL.so": library})
    assert answer(assemble(make_wheel({"paddle/ext.so": extension}))) == "1\n"


def test_plugins_of_one_name_in_several_folders_are_told_apart():
    models = {f"lib/models/{n}/libmodel.so": shared_library(f"int model = {n};") for n in range(3)}
    library = release("lib/models", models)
    cli(*ADD)
    wheel = assemble(built(library))
    cli("check", "--strict", wheel)
    assert len({contents(wheel)[f"paddle/_sdk/{path}"] for path in models}) == 3
    assert assemble(wheel, out="again").read_bytes() == wheel.read_bytes()


def test_check_passes_where_a_needed_library_is_a_plugin_too():
    driver = shared_library("int w;", soname="libw.so.1")
    source = READS.replace("PATH", "lib/drivers")
    library = shared_library(source, soname="libv.so", needs={"libw.so.1": driver})
    files = {"lib/libw.so.1": driver, "lib/drivers/libw-driver.so": Path("../libw.so.1")}
    conda_package("v", "1", {"lib/libv.so": library, **files})
    cli(*ADD)
    cli("check", "--strict", assemble(built(library)))


def test_check_ties_the_module_and_its_import_to_the_pins():
    library = release()
    cli(*ADD)
    files = contents(assemble(built(library)))
    for path in ("paddle/__init__.py", "paddle/_sdk_paths.py", "paddle/_sdk/share/v/table"):
        assert path in fails("check", make_wheel({**files, path: b"pass"}))


@pytest.mark.slow
def test_a_build_that_compiles_in_the_trees_path_to_data_is_refused():
    conda_package("v", "1", {"include/v.h": f'char *at = "{PREFIX}/share/v";', "share/v/table": ""})
    cli(*ADD)
    Path("pyproject.toml").write_text('[project]\nname = "paddle"\nversion = "1"\n')
    Path("ext.c").write_text("#include <v.h>")
    extension = "Extension('paddle.ext', ['ext.c'])"
    Path("setup.py").write_text(
        f"from setuptools import *; setup(packages=[], ext_modules=[{extension}])"
    )
    assert "names share/v by the SDK tree's path" in fails("wheel", ".", "--no-build-isolation")
    replace_in("sdk.lock.toml", "[[uses]]\n", '[[uses]]\nunused-paths = ["share/v"]\n')
    cli("wheel", ".", "--no-build-isolation", "--no-test")


def test_a_package_from_a_url_must_find_the_data_that_some_archive_holds():
    library = release()
    cli("add", "v", "channel/linux-64/v-1-0.tar.bz2")
    assert "If another package has that" in said("wheel", built(library))
    cli("add", "data", "channel/linux-64/data-1-0.tar.bz2")
    message = fails("wheel", built(library))
    assert "will not find share/v/table" in message
    assert 'prefix = "paddle/_sdk"' in message
    replace_in("sdk.lock.toml", "[wheel]", '[[uses]]\nunused-paths = ["share/v/table"]\n[wheel]')
    assemble(built(library))


def test_with_no_prefix_a_project_may_ship_the_data_itself():
    library = release()
    cli(*ADD)
    replace_in("sdk.lock.toml", 'prefix = "paddle/_sdk"', 'library-dir = "paddle/libs"')
    replace_in("sdk.lock.toml", 'prefix-files = ["share/v/table"]', "#")
    assert "will not find share/v/table" in fails("wheel", built(library))
    replace_in("sdk.lock.toml", "\n#\n", '\nwheel-files = { "share/v/**" = "paddle/data" }\n')
    assert "paddle/_sdk_paths.py" not in contents(assemble(built(library)))


LOOKS_BESIDE_ITSELF = b"""
from pathlib import Path
def table(): return (Path(__file__).parent / "v_dir" / "share" / "v" / "table").read_text()
"""


def test_the_prefix_is_where_the_projects_python_code_looks_for_the_data():
    library = release()
    Path("src/paddle").mkdir(parents=True)
    Path("src/paddle/__init__.py").write_bytes(LOOKS_BESIDE_ITSELF)
    cli(*ADD)
    site = unpacked(assemble(built(library, LOOKS_BESIDE_ITSELF)))
    assert python(f"{CALL.format('paddle')}; print(paddle.table())", site=site).stdout == "1\n1\n"


def test_python_code_that_looks_for_the_data_elsewhere_is_refused_with_the_edit():
    library = release()
    cli(*ADD)
    message = fails("wheel", built(library, LOOKS_BESIDE_ITSELF))
    line = re.search(r"`(wheel-files = .*?)`", message)[1]
    replace_in("sdk.lock.toml", "[wheel]", f"[[uses]]\n{line}\n[wheel]")
    site = unpacked(assemble(built(library, LOOKS_BESIDE_ITSELF)))
    assert python("import paddle; print(paddle.table())", site=site).stdout == "1\n"


@pytest.mark.slow
def test_an_editable_install_finds_the_data():
    release()
    cli(*ADD)
    folder = projects.project(projects.SETUPTOOLS, module=MODULE.replace("bare", "ext"))
    interpreter = projects.environment()
    run(interpreter, "-m", "pip", "install", "--no-index", "--no-build-isolation", "-e", folder)
    shutil.rmtree("store")
    done = run(interpreter, "-c", "import paddle.ext; print(paddle.ext.value)", cwd="/")
    assert done.stdout == "1\n"


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("named", ["share/v", "share/v/table", "share/v/table/1"])
def test_data_that_a_text_file_names_too_stays_for_the_library(named):
    source = READS.replace("PATH", "share/v/table") + f'char *settings = "{PREFIX}/etc/v.conf";'
    files = {"share/v/table/1": "1", "etc/v.conf": f"data = {PREFIX}/{named}"}
    library = release(files=files, source=source)
    cli(*ADD)
    assert "paddle/_sdk/share/v/table/1" in contents(assemble(built(library)))


def test_a_cache_is_not_written_into_the_installed_package():
    source = f'char *data = "{PREFIX}/share/v/table", *cache = "{PREFIX}/var/cache/v";'
    source += "int puts(char *); int v(void) { return !puts(cache); }"
    library = release(source=source)
    cli(*ADD)
    assert "/var/cache/v" in [
        "/" + line.lstrip("/") for line in answer(assemble(built(library))).split()
    ]


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("held", ["share/v/table.bin", "share/v/table-2/a"])
def test_a_path_to_which_the_library_adds_an_ending_is_shipped(held):
    library = release(files={held: "1", "share/v/tables": "2"})
    cli(*ADD)
    shipped = [name for name in contents(assemble(built(library))) if "/share/" in name]
    assert shipped == [f"paddle/_sdk/{held}"]


def test_a_plugin_for_an_absent_driver_does_not_stop_the_import():
    driver = shared_library("int driver;", soname="libdriver.so.1")
    plugin = shared_library(
        f'char *at = "{PREFIX}/share/v/table";', needs={"libdriver.so.1": driver}
    )
    library = release(files={"share/v/table": "1", "lib/libgpu.so": plugin})
    cli(*ADD)
    uses = '[[uses]]\nplugins = ["libgpu.so"]\nhost-libraries = ["libdriver.so*"]\n[wheel]'
    replace_in("sdk.lock.toml", "[wheel]", uses)
    wheel = assemble(built(library))
    assert b"libgpu.so" in contents(wheel)["paddle/_sdk_paths.py"]
    assert answer(wheel) == "1\n"


def test_the_files_that_a_data_file_names_beside_it_are_shipped_too():
    files = {
        "share/v/table": '1 <import href="base.xml"/>',
        "share/v/base.xml": "include more/*",
        "share/v/more/a.xml": "",
        "share/v/other.xml": "",
    }
    library = release(files=files)
    cli(*ADD)
    shipped = {name.removeprefix("paddle/_sdk/") for name in contents(assemble(built(library)))}
    assert files.keys() - shipped == {"share/v/other.xml"}


FOLLOWS = f"""
void *fopen(char *, char *); int fgetc(void *), fscanf(void *, char *, ...);
int sprintf(char *, const char *, ...);
int v(void) {{
    char path[999];
    sprintf(path, "%s/%s", "{PREFIX}/etc/v", "v.conf");
    fscanf(fopen(path, "r"), "data = %s", path);
    void *file = fopen(path, "r");
    return file ? fgetc(file) - 48 : -1;
}}
char *kept = "{PREFIX}/etc/v";
"""


@pytest.mark.parametrize("held", ["share/v/table", "etc/v/table"])
def test_a_text_file_leads_its_library_to_further_data(held, monkeypatch):
    library = release(files={held: "4", "etc/v/v.conf": f"data = {PREFIX}/{held}"}, source=FOLLOWS)
    cli(*ADD)
    wheel = assemble(built(library))
    cli("check", "--strict", wheel)
    Path("temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(Path("temporary").absolute()))
    site = unpacked(wheel)
    python("import os, paddle; os._exit(0)", site=site)
    # A daemon goes on once its parent has ended.
    daemon = "import os, sys, time, paddle\nparent = os.getpid()\nif os.fork(): sys.exit()\n"
    daemon += f"while os.getppid() == parent: time.sleep(0.01)\n{CALL.format('paddle')}"
    assert python(daemon, site=site).stdout == "4\n"
    assert not list(Path("temporary").iterdir())
    assert PREFIX in Path("site/paddle/_sdk/etc/v/v.conf").read_text()
    assert python(CALL.format("paddle"), site=unpacked(wheel, "R & D")).stdout == "4\n"


@pytest.mark.parametrize(
    ("start", "rest"), [("", "/lib/v-1/table"), ("/", "share/v/table"), ("/lib", "/v-1/table")]
)
def test_a_path_that_is_joined_to_the_bare_prefix_at_run_time_is_found(start, rest):
    source = f"""void *fopen(char *, char *); int fgetc(void *), sprintf(char *, const char *, ...);
    char *start = "{PREFIX}{start}";
    int v(void) {{
        char path[999]; sprintf(path, "%s%s", start, "{rest}");
        void *file = fopen(path, "r"); return file ? fgetc(file) - 48 : -1;
    }}"""
    library = shared_library(source, soname="libv.so")
    files = dict.fromkeys(["lib/v-1/table", "share/v/table", "share/man/v.1", "lib/cmake/v"], "3")
    conda_package("v", "1", {"lib/libv.so": library, **files})
    cli(*ADD)
    wheel = assemble(built(library))
    assert answer(wheel) == "3\n"
    assert not [name for name in contents(wheel) if "/man/" in name or "/cmake/" in name]


def test_recorded_compiler_flags_bring_no_data():
    source = f'char *flags = "-L{PREFIX}/lib -map={PREFIX}"; int v(void) {{ return 1; }}'
    library = shared_library(source, soname="libv.so")
    conda_package("v", "1", {"lib/libv.so": library, "lib/v-1/table": "", "share/v/table": ""})
    cli(*ADD)
    assert "paddle/_sdk_paths.py" not in contents(assemble(built(library)))


def test_the_import_gives_no_public_name_to_a_plugin():
    plugin = shared_library(f'char *at = "{PREFIX}/share/v/table";', soname="libdesk.so.1")
    source = "void *dlopen(char *, int), *opendir(char *);"
    source += 'int v(void) { return opendir(".") && dlopen("libdesk.so.1", 2); }'
    library = release(files={"share/v/table": "1", "lib/libdesk.so.1": plugin}, source=source)
    cli(*ADD)
    wheel = assemble(built(library))
    assert answer(wheel) == "1\n"
    code = "import ctypes, paddle; ctypes.CDLL('libdesk.so.1')"
    assert "cannot open" in python(code, site=unpacked(wheel, "other"), code=1).stderr


OPENS_WHAT_IT_READS = f"""
void *fopen(char *, char *), *dlopen(), *dlsym(); int fscanf(void *, char *, ...);
char name[99];
int v(void) {{
    fscanf(fopen("{PREFIX}/share/v/typelib", "r"), "%s", name);
    return ((int (*)())dlsym(dlopen(name, 2), "io"))();
}}"""


def test_a_library_that_only_data_names_ships_for_the_library_and_for_python():
    files = {
        "share/v/typelib": "libio.so.0 ",
        "lib/libio.so.0": shared_library("int io(void) { return 6; }", soname="libio.so.0"),
        "lib/libidle.so.0": shared_library("int idle;", soname="libidle.so.0"),
    }
    release(files=files, source=OPENS_WHAT_IT_READS)
    cli(*ADD)
    source = """from ctypes import *
v = CDLL("libv.so")
print(v.v(), CDLL((c_char * 99).in_dll(v, "name").value.decode()).io())"""
    wheel = assemble(make_wheel({"paddle/__init__.py": source}, "py3-none-any"))
    assert python("import paddle", site=unpacked(wheel)).stdout == "6 6\n"
    assert not any("libidle" in name for name in contents(wheel))
