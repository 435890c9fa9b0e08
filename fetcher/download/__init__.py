"""Bring an archive in from a URL, a mirror or a folder."""
