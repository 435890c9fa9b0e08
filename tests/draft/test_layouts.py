"""The guesses that need only the names and the text of files."""

from pathlib import Path

import pytest

from xpusdk.draft.layout import inner_archive, layout_of_prefix
from xpusdk.draft.pkg_config import modules_of, unmet_requirements
from xpusdk.sdk.tree import Entry, Tree


def tree_of(files):
    tree = Tree()
    for number, (path, text) in enumerate(files.items()):
        (source := Path(f"file-{number}")).write_text(text)
        tree.put(path, Entry("file", path, len(text), str(source), component="v"))
    return tree


@pytest.mark.parametrize(
    ("path", "required", "optional"),
    [
        ("lib/libv.a", ["lib/*"], []),
        ("include/v.h", ["include/*"], []),
        ("bin/viewer", [], []),
        ("share/v/table", [], ["share/v"]),
        ("share/doc/v.html", [], []),
        ("targets/sbsa-linux/include/v.h", [], ["targets/*", "targets/*/include/*"]),
    ],
)
def test_what_is_copied_from_a_conda_package(path, required, optional):
    tree = tree_of({path: ""})
    layout = layout_of_prefix(tree, tree, [], "lib")
    assert ([*dict(layout.copy)], [*dict(layout.optional)]) == (required, optional)


@pytest.mark.parametrize(
    ("files", "inner"),
    [
        ({"README": "", "small.zip": "1", "sdk.tar.gz": "12"}, "sdk.tar.gz"),
        ({"libv.so": "", "samples.zip": ""}, None),
        ({"README": ""}, None),
    ],
)
def test_which_archive_inside_an_archive_is_meant(files, inner):
    assert inner_archive(tree_of(files)) == inner


@pytest.mark.parametrize(
    ("text", "unmet"),
    [
        ("Requires: a >= 1, b", ["a", "b"]),
        ("Requires.private: a>=1 # or b", ["a"]),
        ("Requires: v ${more}", []),
        ("Requires.private: a >= 1 \\\n    b", ["a", "b"]),
    ],
)
def test_which_pkg_config_modules_are_missing(text, unmet):
    assert unmet_requirements(tree_of({"lib/pkgconfig/v.pc": text}), "v") == unmet


def test_a_module_gives_its_libraries_and_header_folders():
    text = "top=/p\ninc = ${top}/include # here\n"
    text += "CFlags: -I${inc}/v-1/ -I${inc} -I${top}/lib/v/include\n"
    text += "Libs: -L/my-lib -lv -lw"
    (module,) = modules_of(tree_of({"lib/pkgconfig/v.pc": text})).values()
    assert (module.libraries, module.include_dirs) == (("v", "w"), ("include/v-1", "lib/v/include"))
