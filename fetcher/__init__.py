"""Sources, download, unpacking, the store and the SDK tree."""
