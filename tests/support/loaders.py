"""Real glibc loaders. TEST_SYSROOTS lists prefixes of conda-forge's `sysroot_linux-64`."""

import os
from pathlib import Path
from typing import NamedTuple

import pytest

from support.commands import run

# Loads each file, and prints what its entry() returns. With a leading +, for all to see.
# After --open, it only loads.
CALLER = r"""
#include <dlfcn.h>
#include <stdio.h>
int main(int count, char **files) {
  if (count == 3 && files[1][0] == '-') return !dlopen(files[2], RTLD_NOW);
  for (int n = 1; n < count; n++) {
    int global = files[n][0] == '+';
    void *library = dlopen(files[n] + global, RTLD_NOW | (global ? RTLD_GLOBAL : 0));
    if (!library) return fputs(dlerror(), stderr), 1;
    printf("%d ", ((int (*)(void))dlsym(library, "entry"))());
  }
  return 0;
}
"""


class Loader(NamedTuple):
    name: str
    # What goes before a program, to run it with this glibc.
    prefix: tuple
    caller: Path

    def call(self, *files, **options):
        return run(*self.prefix, self.caller, *files, **options)


def build_loaders(folder):
    """This machine's first, and then the old ones."""
    (source := folder / "caller.c").write_text(CALLER)
    run("cc", source, "-o", folder / "caller", "-ldl")
    loaders = [Loader("host", (), folder / "caller")]
    prefixes = [Path(each) for each in os.environ.get("TEST_SYSROOTS", "").split(":") if each]
    if not prefixes and os.environ.get("TEST_REQUIRE_TOOLS"):
        pytest.fail("TEST_SYSROOTS is not set")
    for prefix in prefixes:
        glibc = next(prefix.glob("*/sysroot/lib64/libc.so.6")).parent
        names = ("crt1.o", "crti.o", "libdl.so.2", "libc.so.6", "libc_nonshared.a", "crtn.o")
        parts = [next(glibc.parent.glob(f"**/lib64/{name}")) for name in names]
        caller = folder / f"caller-{prefix.name}"
        run("cc", source, "-nostdlib", "-no-pie", *parts, f"-Wl,-rpath-link,{glibc}", "-o", caller)
        loaders.append(
            Loader(prefix.name, (glibc / "ld-linux-x86-64.so.2", "--library-path", glibc), caller)
        )
    return loaders
