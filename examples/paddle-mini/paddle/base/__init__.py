import ctypes
from importlib.util import find_spec

kernels = ctypes.CDLL(find_spec("paddle.base.libpaddle").origin)
