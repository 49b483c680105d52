"""Where a request goes, and whether it is one that we record."""

import re
from base64 import b64encode
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.request import getproxies, proxy_bypass

from yarl import URL

from harness.errors import UserError

# "messages" also ends the paths of other APIs, such as /v1/threads/ID/messages.
_ENDPOINT = re.compile(r"(?:/(chat/completions|responses)|(?:^|/v1)/(messages))/?$")
_WHOLE_ENDPOINT = re.compile(r"/(chat/completions|responses|messages)$")
_VERSIONED_API = re.compile(r"/(chat/completions|responses|messages|models|completions|embeddings)(/|$)")
_LEADING_VERSIONS = re.compile(r"^(/+v1(?=/|$))+")
_TRAILING_VERSION = re.compile(r"/v\d\w*$")


def endpoint_of(method: str, path: str) -> str | None:
    """The usual path of the API that this request calls, or None if it is not one to record."""
    match = _ENDPOINT.search(path) if method == "POST" else None
    return f"/v1/{match[1] or match[2]}" if match else None


def is_this_machine(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host.lower().rstrip(".") == "localhost"
    # Servers print 0.0.0.0 as their address, and users copy it.
    return address.is_loopback or address.is_unspecified


@dataclass(frozen=True)
class Upstream:
    url: URL = field(repr=False)
    """As given, so it may hold credentials."""

    @classmethod
    def parse(cls, text: str) -> "Upstream":
        try:
            url = URL(text.strip())
            if url.scheme in ("http", "https") and url.host and url.port:
                return cls(url)
        except ValueError:
            pass
        raise UserError("--upstream is not an http or https URL. Write it like http://127.0.0.1:8080/v1.")

    @property
    def name(self) -> str:
        """Safe to show."""
        return str(self.url.origin())

    @property
    def is_local(self) -> bool:
        return is_this_machine(self.url.host or "")

    @property
    def authorization(self) -> str | None:
        """The header that stands for a user and password in the URL."""
        if not (self.url.user or self.url.password):
            return None
        return "Basic " + b64encode(f"{self.url.user or ''}:{self.url.password or ''}".encode()).decode()

    def proxy(self) -> str | None:
        """The environment's proxy for a remote upstream. The library's own look-up would also read .netrc."""
        if self.is_local or proxy_bypass(self.url.host or ""):
            return None
        return getproxies().get(self.url.scheme)

    def url_for(self, raw_path: str, raw_query: str) -> URL:
        """Built from parts, so that nothing in a request can change the host."""
        return URL.build(
            scheme=self.url.scheme,
            authority=self.url.origin().raw_authority,
            path=self._path_for(raw_path),
            query_string="&".join(filter(None, (self.url.raw_query_string, raw_query))),
            encoded=True,
        )

    def _path_for(self, path: str) -> str:
        base, is_endpoint = _WHOLE_ENDPOINT.subn("", self.url.raw_path.rstrip("/"))
        root = _TRAILING_VERSION.sub("", base)
        if base and path.startswith(base + "/") and base != "/v1":
            path = path.removeprefix(base)
        bare = _LEADING_VERSIONS.sub("", path)
        # The URL of one endpoint shows exactly where the API is, with or without a version.
        if is_endpoint and _VERSIONED_API.match(bare):
            return base + bare
        if bare != path:
            return (base if base != root else f"{base}/v1") + bare
        # A base with a path but no version, as some gateways have, is taken at its word.
        return (base or "/v1") + path if _VERSIONED_API.match(path) else root + path
