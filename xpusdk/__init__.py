"""Pin a vendor's binary SDK by hash, and put it into Python wheels reproducibly."""

__version__ = "0.1.0"
