"""Show that a wheel's binaries will load, without running them."""
