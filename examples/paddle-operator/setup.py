"""The headers and libraries come from the SDK that Paddle's wheel records."""

from setuptools import Extension, setup

setup(ext_modules=[Extension("fused_op.kernel", ["kernel.c"], libraries=["xpuapi", "xpu_blas"])])
