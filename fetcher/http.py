"""HTTP requests. The only module that knows httpx."""

from __future__ import annotations

import netrc
import os
import ssl
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

import httpx

from xpusdk import __version__
from xpusdk.errors import XpusdkError
from xpusdk.fetcher.errors import PassingError, SourceError
from xpusdk.fetcher.proxies import proxy_for
from xpusdk.fetcher.sources import printable_url

_MAX_REDIRECTS = 20


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    # After redirects, and safe to print.
    url: str
    # As sent: no Content-Encoding is undone, because the pin is the hash of the file itself.
    body: Iterator[bytes]


class Http:
    def __init__(self, timeout: float | None) -> None:
        self._timeout = timeout
        self._clients: dict[tuple[bool, str | None], httpx.Client] = {}
        self._setting_up = threading.Lock()

    @contextmanager
    def get(self, url: str, headers: Mapping[str, str], *, pinning: bool) -> Iterator[Reply]:
        """Redirects are followed here, so that each hop gets its own proxy and credentials."""
        first = url
        try:
            for _ in range(_MAX_REDIRECTS):
                login = self._login(url, first)
                with self._client(url).stream("GET", url, headers=headers, auth=login) as response:
                    if not response.has_redirect_location:
                        body = response.iter_raw()
                        yield Reply(
                            response.status_code, response.headers, printable_url(url), body
                        )
                        return
                    target = urljoin(url, response.headers["location"])
                if pinning and url.startswith("https:") and not target.startswith("https:"):
                    raise SourceError(
                        "it redirects from HTTPS to plain HTTP, which can't be trusted for a pin",
                        found=printable_url(target),
                    )
                url = target
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            raise self._explained(error, url) from None
        raise SourceError(f"it redirects more than {_MAX_REDIRECTS} times")

    def close(self) -> None:
        for client in self._clients.values():
            client.close()

    def _client(self, url: str) -> httpx.Client:
        proxy = proxy_for(url)
        secure = url.startswith("https:")
        with self._setting_up:
            if (secure, proxy) not in self._clients:
                self._clients[secure, proxy] = httpx.Client(
                    # Loading the certificates takes 60 ms, which plain HTTP has no use for.
                    verify=self._trust if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
                    proxy=self._proxy(proxy) if proxy else None,
                    trust_env=False,
                    timeout=self._timeout,
                    limits=httpx.Limits(max_connections=None, max_keepalive_connections=32),
                    headers={"Accept-Encoding": "identity", "User-Agent": f"xpusdk/{__version__}"},
                )
            return self._clients[secure, proxy]

    def _proxy(self, url: str) -> httpx.Proxy:
        try:
            return httpx.Proxy(url, ssl_context=self._trust if url.startswith("https:") else None)
        except (ValueError, httpx.InvalidURL):
            raise SourceError(
                "the proxy setting is not an http, https, socks5 or socks5h URL",
                found=printable_url(url),
            ) from None

    @cached_property
    def _trust(self) -> ssl.SSLContext:
        """SSL_CERT_FILE or the system's certificates; certifi's where a Python finds neither."""
        named, defaults = os.environ.get("SSL_CERT_FILE"), ssl.get_default_verify_paths()
        if named and not defaults.cafile:
            raise XpusdkError("SSL_CERT_FILE names no file", where=named)
        if defaults.cafile or defaults.capath:
            return ssl.create_default_context()
        return httpx.create_ssl_context(trust_env=False)

    @cached_property
    def _netrc(self) -> Mapping[str, tuple[str, str | None, str | None]]:
        path = os.environ.get("NETRC") or os.path.expanduser("~/.netrc")
        try:
            return netrc.netrc(path).hosts
        except FileNotFoundError:
            return {}
        except (netrc.NetrcParseError, UnicodeError):
            # The parser's message may quote a password.
            raise XpusdkError("the netrc file cannot be parsed", where=path) from None

    def _login(self, url: str, first_url: str) -> tuple[str, str] | None:
        parts, first = urlsplit(url), urlsplit(first_url)
        origins = {(each.scheme, each.hostname, each.port) for each in (parts, first)}
        if first.username is not None and len(origins) == 1:
            return unquote(first.username), unquote(first.password or "")
        # netrc's `default` entry is not used: it would follow redirects to any host.
        if entry := self._netrc.get(parts.hostname or ""):
            return entry[0], entry[2] or ""
        return None

    def _explained(self, error: Exception, url: str) -> SourceError:
        cause: BaseException | None = error
        while cause and not isinstance(cause, ssl.SSLCertVerificationError):
            cause = cause.__cause__ or cause.__context__
        if isinstance(cause, ssl.SSLCertVerificationError):
            return SourceError(
                f"the certificate of {urlsplit(url).hostname} is not trusted",
                found=cause.verify_message,
                hint="for a private CA, add it to the system's store or set SSL_CERT_FILE",
            )
        if isinstance(error, httpx.UnsupportedProtocol | httpx.InvalidURL | ValueError):
            return SourceError("it leads to a malformed URL", found=printable_url(url))
        proxy = proxy_for(url)
        route = f" through the proxy {printable_url(proxy)}" if proxy else ""
        if isinstance(error, httpx.TimeoutException):
            return PassingError(f"nothing arrived for {self._timeout or 0:g} s{route}")
        if isinstance(error, httpx.ConnectError | httpx.ProxyError):
            return PassingError(f"cannot connect{route}: {error}")
        return PassingError(f"the connection broke{route}: {error}")
