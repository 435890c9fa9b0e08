"""Archives by hash, and what is derived from them. docs/architecture.md has the map."""
