"""The stand-in's C sources and headers.

C++ template instances are defined under their mangled names, so a C compiler is enough.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

LOADED_LINE = "XPURT stand-in loaded"
NOTICE = "STAND-IN for the Kunlun XPU SDK, made by xpusdk for testing. It holds no vendor code.\n"
FC_FUSION_BFLOAT16 = "_ZN5baidu3xpu5xblas9fc_fusionI8bfloat16EEii"
_FC_FUSION = "_ZN5baidu3xpu5xblas9fc_fusionI{}EEii"
_FC_BATCHED = "_ZN5baidu3xpu3api10fc_batchedI{}EEii"


class Build(NamedTuple):
    has_bfloat16: bool = True
    # By library: a file whose bytes pad its code to a realistic size.
    filler: Mapping[str, Path] = {}


RUNTIME = f"""
#include <stdio.h>
__attribute__((constructor)) static void start(void) {{ fputs("{LOADED_LINE}\\n", stderr); }}
int xpu_wait(void) {{ return 0; }}
int xpu_device_count(void) {{ return 8; }}
"""
OPENMP = "int omp_get_max_threads(void) { return 2; }"
FLASH_ATTENTION = "int xpu_add(int, int); int xfa_attention(int x) { return xpu_add(x, 1000); }"


def identity(library: str, build: str) -> str:
    """Makes each build's code differ, and lets a test ask which one is loaded."""
    return f'const char *{library}_build(void) {{ return "stand-in {build}"; }}\n'


def padding(file: Path | None) -> str:
    if file is None:
        return ""
    # Past 2 GiB, code could no longer reach its data across it.
    section = ".text" if file.stat().st_size < 1 << 30 else '.section .lrodata, \\"al\\"'
    return f'__asm__("{section}\\n.incbin \\"{file}\\"\\n.balign 16\\n.text");\n'


def _instances(pattern: str, types: list[str]) -> str:
    return "".join(
        f'int instance{n}(int) __asm__("{pattern.format(kind)}");\n'
        f"int instance{n}(int x) {{ return x * {n} + xpu_wait(); }}\n"
        for n, kind in enumerate(types, 2)
    )


def xdnn() -> str:
    add = "int xpu_wait(void); int xpu_add(int a, int b) { return a + b + xpu_wait(); }\n"
    return add + _instances(_FC_BATCHED, ["f", "7float16", "8tfloat32"])


def xblas(build: Build) -> str:
    gemm = "int xpu_wait(void); int xblas_gemm(int a, int b) { return a * b + xpu_wait(); }\n"
    last = "8bfloat16" if build.has_bfloat16 else "8tfloat32"
    return gemm + _instances(_FC_FUSION, ["f", "7float16", last])


def header(c: str, cpp: str = "") -> str:
    return (
        f"/* {NOTICE.strip()} */\n#pragma once\n"
        f'#ifdef __cplusplus\n{cpp}extern "C" {{\n#endif\n{c}\n#ifdef __cplusplus\n}}\n#endif\n'
    )


def _template(space: str, name: str) -> str:
    return (
        "struct float16; struct bfloat16; struct tfloat32;\n"
        f"namespace baidu {{ namespace xpu {{ namespace {space} {{\n"
        f"template <typename T> int {name}(int);\n}} }} }}\n"
    )


RUNTIME_H = header("int xpu_wait(void);\nint xpu_device_count(void);")
XDNN_H = header("int xpu_add(int, int);", _template("api", "fc_batched"))
FLASH_H = header("int xfa_attention(int);")


def xblas_h(build: Build) -> str:
    kind = "bfloat16" if build.has_bfloat16 else "tfloat32"
    instance = f'int xblas_fc_fusion_{kind}(int) __asm__("{_FC_FUSION.format(f"8{kind}")}");'
    return header(f"int xblas_gemm(int, int);\n{instance}", _template("xblas", "fc_fusion"))
