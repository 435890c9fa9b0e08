"""`xpusdk diff` beside nm, sort and diff."""

from __future__ import annotations

from benchmarks import sdk
from benchmarks.timing import Bench, Case
from standin.archive import Files
from standin.sources import Build

_NM = """
symbols() { nm -DC --defined-only $(find "$1/lib" -type f) | cut -c 18- | LC_ALL=C sort; }
diff <(symbols old) <(symbols new) > differences
"""


def _xhpc(version: str, *, bumped: bool) -> dict:
    def add_real_library(component: str, files: Files) -> None:
        library = sdk.filler()["xpuapi"].read_bytes()
        # The same length, so that only the names of some symbols change.
        renamed = library.replace(b"12CumsumKernel", b"12CumSumKernel") if bumped else library
        files["xblas/so/libpaddle.so"] = renamed

    build = Build(has_bfloat16=not bumped, filler=sdk.filler())
    return {"only": {"xhpc": version}, "build": build, "edit": add_real_library}


def compare(bench: Bench) -> None:
    mirror = sdk.mirror("bump", _xhpc("20231208", bumped=False), _xhpc("20231215", bumped=True))
    sdk.lock(bench, mirror)
    bench.shell(
        "cp sdk.lock.toml old.toml; xpusdk fetch --offline --out old\n"
        f"xpusdk bump xhpc=20231215 --mirror '{mirror}'; xpusdk fetch --offline --out new"
    )
    bench.table(
        "Diff with a 221,000-symbol library",
        Case("xpusdk diff", "xpusdk diff old.toml --offline | grep CumsumKernel"),
        Case("nm -DC, sort, diff", _NM, exit_codes=(1,)),
    )
