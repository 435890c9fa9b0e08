"""Which proxy a URL goes through. httpx's own reading fails on IPv6 entries in NO_PROXY."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Mapping
from urllib.parse import urlsplit


def proxy_for(url: str, settings: Mapping[str, str]) -> str | None:
    """Return the proxy's URL, or None for a direct connection."""
    parts = urlsplit(url)
    proxy = settings.get(parts.scheme) or settings.get("all")
    port = parts.port or (443 if parts.scheme == "https" else 80)
    exceptions = settings.get("no", "").lower().replace(",", " ").split()
    if not proxy or any(_covers(entry, parts.hostname or "", port) for entry in exceptions):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, host: str, port: int) -> bool:
    if entry == "*":
        return True
    if with_port := re.fullmatch(r"(\[.*\]|[^:]*):(\d+)", entry):
        return int(with_port[2]) == port and _covers(with_port[1], host, port)
    try:
        network = ipaddress.ip_network(re.sub(r"[][]", "", entry), strict=False)
        return ipaddress.ip_address(host) in network
    except ValueError:
        domain = entry.lstrip("*.")
        return host == domain or host.endswith(f".{domain}")
