"""Symbol names as a programmer wrote them."""

from __future__ import annotations


def demangled(symbol: bytes) -> str:
    """The C++ spelling of a symbol, or the symbol itself where that fails."""
    if symbol.startswith(b"_Z"):
        import cxxfilt  # Slow to import: it searches for libstdc++.

        try:
            return cxxfilt.demangleb(symbol).decode("utf-8", "backslashreplace")
        except cxxfilt.Error:
            pass
    return symbol.decode("utf-8", "backslashreplace")
