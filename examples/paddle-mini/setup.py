"""No paths, downloads or vendoring here: `xpusdk wheel` provides the SDK and ships it."""

from setuptools import Extension, setup

kernels = Extension(
    "paddle.base.libpaddle",
    sources=["kernels.c"],
    libraries=["xpuapi", "xpurt", "xpu_blas", "xpu_flash_attention"],
)
setup(ext_modules=[kernels])
