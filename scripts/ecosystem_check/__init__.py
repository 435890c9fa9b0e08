"""Real projects from PyPI, each built with the commands of the README and then put to work."""
