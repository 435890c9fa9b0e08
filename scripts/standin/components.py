"""What each of the stand-in's archives holds."""

from __future__ import annotations

from functools import cache, cached_property

from standin import sources
from standin.archive import Files, Link
from standin.compiler import shared_library
from standin.device_compiler import xtdk_files
from standin.sources import Build, header

_ORIGIN = ["-Wl,-rpath,$ORIGIN"]


@cache
def _linkable(soname: str, arch: str) -> bytes:
    return shared_library("", soname=soname, arch=arch)


def _chain(folder: str, soname: str, real_name: str, library: bytes) -> Files:
    return {
        f"{folder}/{soname.rpartition('.')[0]}": Link(soname),
        f"{folder}/{soname}": Link(real_name),
        f"{folder}/{real_name}": library,
    }


class Components:
    """One method for each component. `label` goes into the code of its libraries."""

    def __init__(self, label: str, arch: str, is_xre5: bool, build: Build, preset: str) -> None:
        self._label = label
        self._arch = arch
        self._is_xre5 = is_xre5
        self._build = build
        self._preset = preset
        self._runtime_soname = "libxpurt.so.2" if is_xre5 else "libxpurt.so.1"

    def _library(self, name: str, source: str, soname: str | None = None, **options) -> bytes:
        text = source + sources.identity(name.replace("-", "_"), self._label)
        text += sources.padding(self._build.filler.get(name))
        return shared_library(text, soname=soname or f"lib{name}.so", arch=self._arch, **options)

    def _stub(self, soname: str) -> dict[str, bytes]:
        """Only to link against, for the NEEDED entry."""
        return {soname: _linkable(soname, self._arch)}

    def _runtime(self, name: str = "xpurt", soname: str | None = None) -> bytes:
        return self._library(name, sources.RUNTIME, soname or self._runtime_soname)

    @cached_property
    def _xpuapi(self) -> bytes:
        # Some real builds need the unversioned name.
        runtime = "libxpurt.so" if "bdcentos" in self._label else self._runtime_soname
        return self._library("xpuapi", sources.xdnn(), needs=self._stub(runtime), flags=_ORIGIN)

    def xre(self) -> Files:
        management = self._library("xpuml", "int xpuml_init(void) { return 0; }", "libxpuml.so.1")
        files: Files = {
            "include/xpu/runtime.h": sources.RUNTIME_H,
            "include/xpu/defs.h": header("#define XPU_SUCCESS 0"),
            "include/xpu/kernel/simd.h": header(""),
            "include/xpu/.hidden.h": header(""),
            "bin/xpu_smi": "#!/bin/sh\necho stand-in\n",
            "doc/README": sources.NOTICE,
            "tools/profiler": Link("/usr/local/xpu/tools/profiler"),
        }
        if not self._is_xre5:
            debug = self._runtime("xpurt-debug", "libxpurt-debug.so.1")
            return {
                **files,
                **_chain("so", "libxpurt.so.1", "libxpurt-4.30.0.so", self._runtime()),
                **_chain("so", "libxpurt-debug.so.1", "libxpurt-debug-4.30.0.so", debug),
                **_chain("so", "libxpuml.so.1", "libxpuml-4.30.0.so", management),
            }
        driver = self._library("xpucuda", "int cuInit(void) { return 0; }", "libxpucuda.so.1")
        cudart = self._library(
            "cudart",
            "int cuInit(void); int cudaDeviceSynchronize(void) { return cuInit() + 12; }",
            "libcudart.so.12",
            needs=self._stub("libxpucuda.so.1"),
            version_script="libcudart.so.12 { global: cuda*; local: *; };",
        )
        return {
            **files,
            "include/xpu/half.hpp": header(""),
            "include/cuda_runtime.h": header("int cudaDeviceSynchronize(void);"),
            **_chain("so", "libxpurt.so.2", "libxpurt.so.2.0.21.kunlun", self._runtime()),
            **_chain("so", "libcudart.so.12", "libcudart.so.12.9.1.kunlun", cudart),
            **_chain("so", "libxpucuda.so.1", "libxpucuda.so.515.58.kunlun", driver),
            **_chain("so", "libxpuml.so.1", "libxpuml.so.515.58.kunlun", management),
        }

    def xdnn(self) -> Files:
        return {
            "include/xpu/xdnn.h": sources.XDNN_H,
            "include/xpu/refactor/nn.h": header(""),
            "include/xpu/refactor/impl.inc": "",
            "so/libxpuapi.so": self._xpuapi,
            # XRE's then overwrites it.
            "so/libxpurt.so": self._runtime(),
        }

    def xhpc(self) -> Files:
        files: Files = {
            **{f"xdnn/{name}": content for name, content in self.xdnn().items()},
            "xblas/include/cublasLt.h": sources.xblas_h(self._build),
            # It calls the runtime, and has no NEEDED entry for it.
            "xblas/so/libxpu_blas.so": self._library("xpu_blas", sources.xblas(self._build)),
            "xfa/include/flash_api.h": sources.FLASH_H,
            "xfa/so/libxpu_flash_attention.so": self._library(
                "xpu_flash_attention",
                sources.FLASH_ATTENTION,
                needs=self._stub("libxpuapi.so"),
                flags=["-Wl,-rpath,/vendor/build/output/so"],
            ),
        }
        if self._is_xre5 or self._preset == "paddle-2024.10":
            files["xpudnn/include/xpudnn.h"] = header("int xpudnn_conv(int);")
            files["xpudnn/so/libxpu_dnn.so"] = self._library(
                "xpu_dnn", "int xpudnn_conv(int x) { return x; }", flags=_ORIGIN
            )
        if self._is_xre5 and self._preset in ("paddle-2026.01", "paddle-2026.05"):
            files |= self._jit()
        if self._is_xre5 and self._preset == "paddle-2026.05":
            files |= self._jit_programs()
        return files

    def _jit_programs(self) -> Files:
        """Their real names and folder are not known."""
        files: Files = {
            f"xblas/dependency_so/{name}": f"#!/bin/sh\necho stand-in {name}\n"
            for name in ("clang", "ld.lld")
        }
        for name in ("cluster", "sdnn", "xbfloat16", "xccl"):
            files[f"xblas/dependency_so/{name}_builtins_p800.enc"] = sources.NOTICE
        return files

    def _jit(self) -> Files:
        llvm = self._library(
            "LLVM_15",
            "int llvm_version(void) { return 15; }",
            "libLLVM-15.so",
            version_script="LLVM_15 { global: *; };",
        )
        needs = {"libLLVM-15.so": llvm}
        calls_llvm = "int llvm_version(void); int {}(void) {{ return llvm_version(); }}".format
        clang = self._library(
            "clang_cpp",
            calls_llvm("clang_version"),
            "libclang-cpp.so.15",
            needs=needs,
            flags=_ORIGIN,
        )
        jit = self._library(
            "xpujitc",
            calls_llvm("jit_version"),
            needs={**needs, "libclang-cpp.so.15": clang},
            flags=_ORIGIN,
        )
        omp = self._library("omp", sources.OPENMP, version_script="VERSION { global: *; };")
        needs = {
            "libomp.so": omp,
            "libxpujitc.so": jit,
            **self._stub("libbkcl.so"),
            **self._stub("libxpurt.so"),
        }
        source = sources.xblas(self._build) + "int jit_version(), omp_get_max_threads();\n"
        source += "int xblas_jit(void) { return jit_version() * omp_get_max_threads(); }\n"
        return {
            "xblas/so/libxpu_blas.so": self._library(
                "xpu_blas", source, needs=needs, flags=_ORIGIN
            ),
            "xblas/dependency_so/libxpujitc.so": jit,
            "xblas/dependency_so/libLLVM-15.so": llvm,
            "xblas/dependency_so/libclang-cpp.so.15": clang,
            "xpudnn/so/libomp.so": omp,
        }

    def cupti(self) -> Files:
        library = self._library("cupti", "int cuptiFinalize(void) { return 0; }", "libcupti.so.11")
        return {
            "include/cupti/cupti.h": header("int cuptiFinalize(void);"),
            **_chain("lib", "libcupti.so.11", "libcupti.so.11.8", library),
        }

    def xputx(self) -> Files:
        library = self._library(
            "xpuToolsExt", "int nvtxRangePop(void) { return 0; }", "libxpuToolsExt.so.1"
        )
        return _chain("so", "libxpuToolsExt.so.1", "libxpuToolsExt.so.1.0", library)

    def nvtx3(self) -> Files:
        return {"nvToolsExt.h": header("int nvtxRangePop(void);")}

    def fft(self) -> Files:
        source = "int xpuml_init(void); int cufftGetVersion(void) { return 10 + xpuml_init(); }"
        library = self._library(
            "cufft", source, "libcufft.so.10", needs=self._stub("libxpuml.so.1")
        )
        return {
            "include/cufft.h": header("int cufftGetVersion(void);"),
            **_chain("lib64", "libcufft.so.10", "libcufft.so.10.7.2.91", library),
        }

    def xccl(self) -> Files:
        needs = self._stub(self._runtime_soname)
        if self._is_xre5:
            needs |= self._stub("libxpucuda.so.1") | self._stub("libxpuml.so.1")
        source = "int xpu_wait(void); int bkcl_all_reduce(int x) { return 8 * x + xpu_wait(); }"
        files: Files = {
            "include/bkcl.h": header("int bkcl_all_reduce(int);"),
            "so/libbkcl.so": self._library("bkcl", source, needs=needs),
        }
        if self._is_xre5 and self._preset == "paddle-2026.05":
            # An archive with no members.
            files["lib/libxshmem_device.a"] = "!<arch>\n"
        return files

    def xft(self) -> Files:
        library = self._library(
            "xft",
            "int xpu_add(int, int); int xft_layer(int x) { return xpu_add(x, x); }",
            needs=self._stub("libxpuapi.so"),
            flags=["-Wl,--disable-new-dtags,-rpath,/vendor/build/xft"],
        )
        return {"include/layers/encoder.h": header("int xft_layer(int);"), "so/libxft.so": library}

    def xpti(self) -> Files:
        soname, source = self._runtime_soname, "int xpti_start(void) { return 0; }"
        return {
            "include/xpti.h": header("int xpti_start(void);"),
            "so/libxpti.so": self._library("xpti", source, needs=self._stub(soname)),
            **_chain("runtime", soname, "libxpurt.so.4.33.0", self._runtime()),
        }

    def xtdk(self) -> Files:
        return xtdk_files(self._label)

    def xvllm(self) -> Files:
        """Only libxft_blocks.so needs the SDK that Paddle's wheel holds."""
        kinds = ["float32", "bfloat16"] if self._build.has_bfloat16 else ["float32"]
        functions = [f"int infer_rope_{kind}(int x)" for kind in kinds]
        infer = self._library("apiinfer", "".join(f"{f} {{ return 3 * x; }}" for f in functions))
        blocks = self._library(
            "xft_blocks",
            "int xpu_add(int, int), infer_rope_float32(int);\n"
            "int xft_block(int x) { return xpu_add(infer_rope_float32(x), 1); }",
            needs={"libapiinfer.so": infer, **self._stub("libxpuapi.so")},
        )
        return {
            "infer_ops/include/infer_ops.h": header("\n".join(f"{f};" for f in functions)),
            "infer_ops/so/libapiinfer.so": infer,
            "xft_blocks/include/xft_blocks.h": header("int xft_block(int x);"),
            "xft_blocks/so/libxft_blocks.so": blocks,
        }
