"""A binary may leave dlopen to another library, as SDL's codecs do with SDL_LoadObject."""

import sys

import pytest

from support.commands import cli, run
from support.vendor import compiled
from support.wheels import assemble, contents, unpacked

LOADER = 'void *dlopen(), *dlsym(); void *load(char *n) { return dlsym(dlopen(n, 2), "codec"); }'
ASKS = 'void *load(char *); int %s(void) { return ((int (*)())load("%s"))(); }'


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("private", ['["*"]', "[]"])
@pytest.mark.parametrize("asker", ["library", "extension"])
def test_the_pinned_codec_ships_and_runs(vendor, tmp_path, asker, private):
    vendor.library("libcodec.so.1", "int codec(void) { return 5; }")
    loader = vendor.library("libloader.so.1", LOADER)
    if asker == "library":
        vendor.library("libv.so.1", ASKS % ("v", "libcodec.so.1"), loader)
        vendor.extension()
        listed = ""
    else:
        vendor.library("libv.so.1", "int v;", loader)
        vendor.extension(ASKS % ("entry", "libcodec.so.1"))
        listed = 'vendor = ["libcodec.so"]'
    vendor.lock(f'link = ["libv.so"]\nprivate = {private}\n{listed}')
    wheel = assemble(vendor.wheel())
    cli("check", "--strict", wheel)
    assert assemble(wheel, out="again").read_bytes() == wheel.read_bytes()

    compiled(tmp_path / "rival/libcodec.so.1", "int codec(void) { return 9; }")
    package = unpacked(wheel) / "paddle"
    # Loaded first, the opener has no user whose search path could serve it.
    (opener,) = package.glob("libs/libloader*.so.1")
    code = f"import ctypes; ctypes.CDLL('{opener}'); print(ctypes.CDLL('{package}/ext.so').entry())"
    done = run(sys.executable, "-c", code, env={"LD_LIBRARY_PATH": str(tmp_path / "rival")})
    assert done.stdout == "5\n"


@pytest.mark.parametrize(
    ("below", "text"), [("int load;", "libcodec.so.1"), (LOADER, "see libcodec.so.1")]
)
def test_a_name_that_nothing_can_open_ships_nothing(vendor, below, text):
    vendor.library("libcodec.so.1", "int codec;")
    vendor.library("libv.so.1", ASKS % ("v", text), vendor.library("libloader.so.1", below))
    vendor.extension()
    vendor.lock()
    assert not any("libcodec" in name for name in contents(assemble(vendor.wheel())))
