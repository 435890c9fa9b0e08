"""Files in which a build has recorded its folders."""

from contextlib import nullcontext
from pathlib import Path

import pytest

from support.vendor import compiled
from support.wheels import contents, make_wheel
from xpusdk.builder.build_paths import require_no_library_in, without_build_paths
from xpusdk.builder.places import package_folder
from xpusdk.errors import XpusdkError

RECORD = "-I{tool}/include -L{scratch}/lib -I/opt/py/include/python3"
RENAMED = "-I/tools/include -L/build/lib -I/python/include/python3"


@pytest.mark.parametrize(
    ("name", "text", "kept"),
    [
        ("flags.txt", RECORD, None),
        ("paddle/flags.txt", RECORD, RENAMED),
        ("flags.py", RECORD, RENAMED),
        ("flags.txt", "-I/opt/py/include/python3", "-I/opt/py/include/python3"),
        ("flags.bin", "\0{scratch}", "\0{scratch}"),
    ],
)
def test_the_folders_are_renamed_and_a_loose_record_is_left_out(name, text, kept):
    store = Path("store").resolve()
    folders = {"tool": package_folder(store, "tool"), "scratch": store / "scratch"}
    folders["scratch"].mkdir(parents=True)
    wheel, notes = make_wheel({name: text.format(**folders)}), []
    without_build_paths(wheel, store, folders["scratch"], [Path("/opt/py")], notes.append)
    assert contents(wheel).get(name) == (kept and kept.format(**folders).encode())
    assert len(notes) == (kept is None)


@pytest.mark.parametrize("function", ["dlopen", "puts"])
def test_a_library_that_is_opened_by_the_trees_path_is_refused(tmp_path, function):
    tree = tmp_path / "tree"
    # With no SONAME, its path is in a NEEDED entry too.
    linked, opened = (compiled(tree / "lib" / name, "int v;") for name in ("libv.so", "libk.so.2"))
    source = f'int {function}(); int entry(void) {{ return {function}("{opened}"); }}'
    wheel = make_wheel({"paddle/ext.so": compiled(Path("ext.so"), source, linked).read_bytes()})
    refusal = pytest.raises(XpusdkError, match=r"opens libk\.so\.2 by a path of the build")
    with refusal if function == "dlopen" else nullcontext():
        require_no_library_in(tmp_path, tree, wheel)
