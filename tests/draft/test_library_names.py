"""A build script names a library only where it can reach the linker or pkg-config."""

import pytest

from xpusdk.draft.project_files import ProjectFiles

LINKING = [
    ("setup.py", "Extension('m', libraries=['m', 'edit'])"),
    ("setup.py", "\ufeffif static:\r\n    libs.append('edit')"),
    ("setup.py", "pattern = '\\d'; libs = 'ssl edit'.split()"),
    ("setup.py", "flags = f'-L{folder} -ledit -lm'"),
    ("setup.py", "run(['pkg-config', '--libs', 'libedit'])"),
    ("setup.py", "os.popen('pkg-config --cflags --libs libedit')"),
    ("setup.py", "pkgconfig.parse('libedit >= 3.1')"),
    ("build_support/find.py", "find_file('libedit.so.0')"),
    ("pyproject.toml", "[[tool.setuptools.ext-modules]]\nlibraries = ['edit']"),
    ("pyproject.toml", "[tool.x.environment]\nLDFLAGS = '-ledit'"),
    ("setup.cfg", "[build_ext]\nlibraries = ssl, edit"),
    ("setup.cfg", "[build_ext]\nlibraries =\n    ssl\n    edit\nforce = 1"),
    ("Makefile", "m.so:\n\t$(CC) m.c -ledit"),
    ("Makefile", "LIBS += ssl \\\n\tedit"),
    ("Makefile", "FLAGS := $(shell $(PKG_CONFIG) --libs libedit)"),
    ("meson.build", "x = '#' + cc.find_library('edit')"),
    ("subprojects/a/meson.build", "dependency(\n  'libedit',\n)"),
    ("CMakeLists.txt", "TARGET_LINK_LIBRARIES(m PRIVATE\n  edit  # (a note)\n)"),
    ("CMakeLists.txt", "pkg_check_modules(E REQUIRED libedit>=3.1)"),
    ("CMakeLists.txt", "find_package(Edit REQUIRED)"),
    ("CMakeLists.txt", 'list(APPEND EXTRA_LIBS "ssl;edit")'),
    ("cmake/FindE.cmake", "find_library(E_LIBRARY NAMES edit)"),
]
NOT_LINKING = [
    ("setup.py", "print('''Set the variable, or edit\nthe file site.cfg''')"),
    ("setup.py", "# libraries = ['edit']"),
    ("setup.py", "def f(edit):\n    'Do not pass -ledit.'\n    return edit.edit"),
    ("setup.py", "from .edit import *"),
    ("setup.py", "setup(keywords=['edit'])"),
    ("setup.py", "print('pkg-config failed, so edit the file', '--with-ledit')"),
    ("setup.py", "edit ("),
    ("pyproject.toml", "[project]\nkeywords = ['edit']\noptional-dependencies.edit = ['edit']"),
    ("pyproject.toml", "edit ["),
    ("setup.cfg", "[metadata]\nkeywords = edit\n; libraries = edit"),
    ("setup.cfg", "[a]\nlibraries = ssl\n[metadata]\ndescription = We edit text"),
    ("Makefile", "# -ledit\nedit: m.c\n\techo edit"),
    ("meson.build", "edit = 1  # 'edit'\nerror('please edit this')"),
    ("CMakeLists.txt", 'message(STATUS "edit")\n# find_library(E edit)'),
    ("cmake/FindE.cmake", "#[==[.rst:\nfind_library(E edit)\n]==]"),
]


def libraries(folder, name, text):
    (file := folder / name).parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.encode())
    return ProjectFiles(folder).libraries


@pytest.mark.parametrize(("name", "text"), LINKING)
def test_a_library_is_named(tmp_path, name, text):
    assert "edit" in libraries(tmp_path, name, text)


@pytest.mark.parametrize(("name", "text"), NOT_LINKING)
def test_a_word_is_no_library(tmp_path, name, text):
    assert "edit" not in libraries(tmp_path, name, text)


@pytest.mark.parametrize("name", ["glib-2.0", "stdc++", "hdf5_hl", "z"])
def test_a_name_stays_whole(tmp_path, name):
    assert libraries(tmp_path, "meson.build", f"dependency('{name}')") == {name}
