"""Archives by hash, and what is derived from them. docs/contributing.md has the map."""
