"""The upstream is the one server that the proxy forwards to."""

from dataclasses import dataclass
from urllib.parse import quote, unquote_to_bytes, urlsplit

from otel_bridge.model.errors import BridgeError
from otel_bridge.serving import is_loopback

_EXAMPLE = "such as http://127.0.0.1:8000"
_DEFAULT_PORTS = {"http": 80, "https": 443}
# A socket that is bound to one of these listens on every address of the machine.
_WILDCARD_ADDRESSES = ("0.0.0.0", "::")
# RFC 3986 allows these in a path. The percent sign is among them so that nothing is quoted twice.
_PATH_CHARACTERS = "/%:@!$&'()*+,;="


@dataclass(frozen=True, slots=True)
class Upstream:
    """This is the parsed `--upstream` URL. Its path is `path_prefix`, which goes before the path of each request."""

    scheme: str
    host: str
    port: int
    path_prefix: bytes

    @property
    def authority(self) -> str:
        """This is the host and the port, as a Host header gives them."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        if self.port == _DEFAULT_PORTS[self.scheme]:
            return host
        return f"{host}:{self.port}"

    @property
    def origin(self) -> str:
        """This is the URL without its path."""
        return f"{self.scheme}://{self.authority}"

    def is_at(self, host: str, port: int) -> bool:
        """Return whether a request to the upstream would reach a socket that listens on this address."""
        if self.port != port:
            return False
        if self.host == host:
            return True
        if host in _WILDCARD_ADDRESSES:
            return is_loopback(self.host)
        return self.host == "localhost" and is_loopback(host)

    def target(self, path: bytes, query: bytes) -> bytes | None:
        """Return what to ask the upstream for, or None for a path that names another server or leaves the prefix."""
        if not path.startswith(b"/"):
            return None

        prefix = self.path_prefix.rstrip(b"/")
        if prefix and _has_parent_segment(path):
            return None

        # A request for the root goes to the upstream's URL as it was given, with or without a final slash.
        target = self.path_prefix if prefix and path == b"/" else prefix + path
        if query:
            target += b"?" + query
        return target


def parse_upstream(url: str) -> Upstream:
    """Parse the value of `--upstream`. No error message repeats the URL, since it may hold a secret."""
    try:
        parts = urlsplit(url.strip())
        host = (parts.hostname or "").encode("idna").decode()
        port = parts.port
    except ValueError:
        raise BridgeError(f"--upstream has an invalid host or port. Give a URL {_EXAMPLE}.") from None

    has_space = any(character.isspace() for character in host)
    if parts.scheme not in _DEFAULT_PORTS or not host or has_space or port == 0:
        raise BridgeError(f"--upstream must be an http or https URL, {_EXAMPLE}.")
    if parts.username is not None or parts.query or parts.fragment:
        raise BridgeError("--upstream takes no login, query or fragment. Those of each request are passed on.")

    path_prefix = quote(parts.path, safe=_PATH_CHARACTERS).encode()
    return Upstream(parts.scheme, host, port or _DEFAULT_PORTS[parts.scheme], path_prefix)


def _has_parent_segment(path: bytes) -> bool:
    """Return whether a server could read `..` in the path. Some end a segment at a backslash or a semicolon too."""
    normalized = unquote_to_bytes(path).replace(b"\\", b"/").replace(b";", b"/")
    return b".." in normalized.split(b"/")
