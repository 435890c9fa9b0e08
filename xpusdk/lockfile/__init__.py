"""Read, validate and edit `sdk.lock.toml`, and turn it into plans. No network."""
