"""A tiny package with Paddle's layout. It is not PaddlePaddle."""

from paddle import version
from paddle.base import kernels

__all__ = ["kernels", "version"]
