"""The one server that the proxy forwards to."""

from dataclasses import dataclass
from urllib.parse import quote, unquote_to_bytes, urlsplit

from otel_bridge.model.errors import BridgeError
from otel_bridge.serving import is_loopback

_EXAMPLE = "such as http://127.0.0.1:8000"


@dataclass(frozen=True, slots=True)
class Upstream:
    scheme: str
    host: str
    port: int
    prefix: bytes  # the URL's path, which goes before that of each request

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == _default_port(self.scheme) else f"{host}:{self.port}"

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.authority}"

    def is_at(self, host: str, port: int) -> bool:
        is_anywhere = host in ("0.0.0.0", "::")
        is_here = self.host == host or (self.host == "localhost" and is_loopback(host))
        return self.port == port and (is_here or (is_anywhere and is_loopback(self.host)))

    def target(self, path: bytes, query: bytes) -> bytes | None:
        """What to ask the upstream for. None for a path that names another server or leaves the prefix."""
        if not path.startswith(b"/"):
            return None
        prefix = self.prefix.rstrip(b"/")
        if prefix and b".." in unquote_to_bytes(path).replace(b"\\", b"/").replace(b";", b"/").split(b"/"):
            return None
        whole = self.prefix if prefix and path == b"/" else prefix + path
        return whole + b"?" + query if query else whole


def parse_upstream(url: str) -> Upstream:
    """No message repeats the URL, which may hold a secret."""
    try:
        parts = urlsplit(url.strip())
        host = (parts.hostname or "").encode("idna").decode()
        port = parts.port
    except ValueError:
        raise BridgeError(f"--upstream has an invalid host or port. Give a URL {_EXAMPLE}.") from None
    if parts.scheme not in ("http", "https") or not host or port == 0 or any(each.isspace() for each in host):
        raise BridgeError(f"--upstream must be an http or https URL, {_EXAMPLE}.")
    if parts.username is not None or parts.query or parts.fragment:
        raise BridgeError("--upstream takes no login, query or fragment. Those of each request are passed on.")
    prefix = quote(parts.path, safe="/%:@!$&'()*+,;=").encode()
    return Upstream(parts.scheme, host, port or _default_port(parts.scheme), prefix)


def _default_port(scheme: str) -> int:
    return 443 if scheme == "https" else 80
