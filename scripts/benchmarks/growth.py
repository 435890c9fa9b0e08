"""How time grows with the number of libraries, and memory with the size of one."""

from __future__ import annotations

from benchmarks import sdk
from benchmarks.timing import Bench, Case
from standin.archive import write_archive
from standin.compiler import shared_library

_LARGE_BYTES = 300_000_000


def plugins(bench: Bench) -> None:
    core = shared_library("int v(void) { return 1; }", soname="libv.so")
    source = 'int v(void); int plugin00000(void) { return v(); } char build[] = "build-1";'
    plugin = shared_library(source, soname="libplugin00000.so", needs={"libv.so": core})
    adding, comparing = [], []
    for count in (1000, 3000):
        for version in "12":
            build = plugin.replace(b"build-1", f"build-{version}".encode())
            # Only the SONAME changes, since the hash table knows the symbols by name.
            names = (f"libplugin{number:05}.so" for number in range(count))
            files = {f"lib/{n}": build.replace(b"libplugin00000.so", n.encode()) for n in names}
            write_archive(
                bench.work / f"v{count}-{version}.0.tar.gz", "v", {"lib/libv.so": core, **files}
            )
        add = f"xpusdk add v v{count}-{{}}.0.tar.gz --version {{}}.0 --lockfile {{}}".format
        bench.shell(f"{add(1, 1, f'old{count}')}; {add(2, 2, f'new{count}')}")
        adding.append(Case(f"{count:,} plugins", add(1, 1, "added"), "rm -rf added store"))
        comparing.append(Case(f"{count:,} plugins", f"xpusdk diff old{count} new{count}"))
    bench.table("diff", *comparing)
    bench.table("add", *adding)


def large_patch(bench: Bench) -> None:
    code = sdk.filler()["xpuapi"].read_bytes()
    (filler := bench.work / "filler").write_bytes((code * 2)[:_LARGE_BYTES])
    source = (
        f'__asm__(".section .rodata\\n.incbin \\"{filler}\\"\\n.text"); int v(void) {{ return 1; }}'
    )
    write_archive(
        bench.work / "v-1.0.tar.gz", "v", {"lib/libv.so": shared_library(source, soname="libv.so")}
    )
    (bench.work / "pyproject.toml").write_text(
        '[project]\nname = "v"\nversion = "1"\n[tool.setuptools]\npackages = []'
    )
    bench.shell("xpusdk add v v-1.0.tar.gz --lockfile sdk.lock.toml; python -m build -wn")
    fresh = "rm -rf wheelhouse store/derived/v1/libraries"
    bench.table(
        "A private name for a 300 MB library",
        Case("xpusdk wheel", "xpusdk wheel dist/*.whl", fresh),
    )
