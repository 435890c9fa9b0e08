"""Print medians, ratios and peak memory as Markdown. Needs nginx, wget, cmake, nm and GNU time."""

import argparse
import os
import shutil
import tempfile
from pathlib import Path

from benchmarks import fetching, growth, in_use, lockfiles, packages, pythons, reviewing, wheels
from benchmarks.timing import Bench
from standin.real import CACHE

SUITES = {
    "fetch": fetching.compare,
    "slow-link": fetching.compare_on_slow_link,
    "wheel": wheels.compare,
    "tag": wheels.compare_tags,
    "diff": reviewing.compare,
    "lockfile": lockfiles.scale,
    "large-fetch": fetching.scale,
    "matrix": wheels.matrix,
    "plugins": growth.plugins,
    "many-packages": growth.conda_packages,
    "lock-check": lockfiles.unchanged,
    "large-patch": growth.large_patch,
    "conda": packages.compare_with_conda,
    "repair": packages.compare_with_auditwheel,
    "toolchain": packages.toolchain,
    "provider": packages.provider,
    "pythons": pythons.six_pythons,
    "data": in_use.finding_data,
    "test": in_use.testing,
}

parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
parser.add_argument(
    "suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}; default: all"
)
parser.add_argument("--runs", type=int, default=5, help="of each quick command (default: 5)")
parser.add_argument("--slow-runs", type=int, default=1, help="of peers that take minutes; may be 0")
arguments = parser.parse_args()
if unknown := set(arguments.suites) - SUITES.keys():
    parser.error(f"no such suite: {', '.join(unknown)}")
if missing := [tool for tool in ("nginx", "wget", "cmake", "nm", "time") if not shutil.which(tool)]:
    parser.error(f"install {', '.join(missing)} first")

for name in [name for name in os.environ if name.startswith("XPUSDK_")]:
    del os.environ[name]
os.environ["no_proxy"] = "127.0.0.1"
CACHE.mkdir(exist_ok=True)
has_sha = "sha_ni" in Path("/proc/cpuinfo").read_text() and "OPENSSL_ia32cap" not in os.environ
print(f"SHA extensions are {'on' if has_sha else 'absent, or hidden by OPENSSL_ia32cap'}")
print(f"{len(os.sched_getaffinity(0))} cores; the SDK is a stand-in, padded with Paddle's code")
for suite in arguments.suites or SUITES:
    with tempfile.TemporaryDirectory(dir=CACHE) as work:
        SUITES[suite](Bench(Path(work), arguments.runs, arguments.slow_runs))
