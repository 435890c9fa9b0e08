"""What it costs to find a library's data at import, and to test a wheel."""

from __future__ import annotations

import tarfile

from benchmarks.timing import Bench, Case
from standin.real import real_sdist

_MODULE = """#include <Python.h>
#include <xxhash.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "core"};
PyMODINIT_FUNC PyInit_core(void) { return XXH_versionNumber() ? PyModule_Create(&module) : NULL; }
"""


def finding_data(bench: Bench) -> None:
    with tarfile.open(real_sdist("pyogrio", "0.11.1")) as sdist:
        sdist.extractall(bench.work, filter="data")
    bench.shell(
        "mv pyogrio-* source; cd source\n"
        "xpusdk add gdal conda:libgdal-core --lockfile sdk.lock.toml\n"
        "xpusdk wheel . --no-test; cd ..\n"
        "python -m pip install -q --target with source/wheelhouse/*.whl\n"
        "cp -a with without; : > without/pyogrio/_sdk_paths.py"
    )
    # pyogrio looks for GDAL's data as it is imported, so the other copy is told where that is.
    data = "$PWD/without/pyogrio/_sdk/share"
    bench._replace(runs=4 * bench.runs).table(
        "import pyogrio",
        Case(
            "with variables",
            f"GDAL_DATA={data}/gdal PROJ_DATA={data}/proj PYTHONPATH=without "
            "python -c 'import pyogrio'",
        ),
        Case("with the generated module", "PYTHONPATH=with python -c 'import pyogrio'"),
    )


def testing(bench: Bench) -> None:
    (bench.work / "small").mkdir()
    (bench.work / "small/core.c").write_text(_MODULE)
    (bench.work / "small/pyproject.toml").write_text(
        '[project]\nname = "small"\nversion = "1"\n[tool.setuptools]\npackages = []\n'
        'ext-modules = [{ name = "small.core", sources = ["core.c"], libraries = ["xxhash"] }]'
    )
    build = "xpusdk wheel small --no-build-isolation"
    bench.shell(f"xpusdk add xxhash conda:xxhash --lockfile small/sdk.lock.toml; {build}")
    bench.table(
        "xpusdk wheel . on a small project",
        Case("with --no-test", f"{build} --no-test"),
        Case("with the test", build),
    )
