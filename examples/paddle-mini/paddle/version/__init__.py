"""`xpusdk wheel` adds the SDK's versions to this module."""

full_version = "1.0"

__all__ = ["show"]


def show():
    print("full_version:", full_version)
