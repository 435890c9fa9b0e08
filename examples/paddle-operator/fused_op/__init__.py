"""One fused operator."""

import ctypes
from importlib.util import find_spec

multiply_add = ctypes.CDLL(find_spec(f"{__name__}.kernel").origin).multiply_add
