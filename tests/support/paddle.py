"""Binaries and wheels made against the stand-in SDK, as Paddle's build would."""

from pathlib import Path

from standin.compiler import shared_library
from support.commands import ROOT, as_json, python
from support.wheels import make_wheel

NEXT_XHPC = "20231215"
KERNELS = "paddle/base/libpaddle.so"
FOUR = ("libxpuapi.so", "libxpurt.so", "libxpu_blas.so", "libxpu_flash_attention.so")
CALLS = f"""
import ctypes, paddle
k = ctypes.CDLL(paddle.__path__[0] + "/../{KERNELS}")
print(k.device_count(), k.add(2, 3), k.matmul(6, 7), k.attention(1))
"""
ANSWERS = "8 5 42 1001\n"


def fetched(*flags):
    return Path(as_json("fetch", *flags)["tree"])


def kernels(tree, source=None, links=FOUR, flags=(), **options):
    source = source or (ROOT / "examples/paddle-mini/kernels.c").read_text()
    folders = [f"-I{tree}/include/{name}" for name in ("", "xhpc/xblas", "xhpc/xfa")]
    needs = {name: (tree / "lib" / name).read_bytes() for name in links}
    return shared_library(source, needs=needs, flags=[*folders, *flags], **options)


def built_wheel(*flags, files=None):
    """It links the SDK at the build machine's path, and holds none of it."""
    tree = fetched(*flags)
    return make_wheel({KERNELS: kernels(tree, flags=[f"-Wl,-rpath,{tree}/lib"]), **(files or {})})


def setup_py_files(tree, *more):
    """Paddle's setup.py copies through symlinks, so each name becomes a whole file."""
    names = [*(path.name for path in tree.glob("lib/libxpurt*")), *FOUR, *more]
    return {
        KERNELS: kernels(tree, flags=["-Wl,-rpath,$ORIGIN/../libs"]),
        **{f"paddle/libs/{name}": (tree / "lib" / name).read_bytes() for name in names},
    }


def call_all_four(site):
    done = python(CALLS, site=site)
    assert done.stdout == ANSWERS
    return done.stderr.splitlines()
