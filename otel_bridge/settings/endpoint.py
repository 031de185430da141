"""An OTLP endpoint, and how to talk to it."""

from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit, urlunsplit

from otel_bridge.model.errors import BridgeError

DEFAULT_URL = "http://localhost:4318"
GRPC, PROTOBUF, JSON = PROTOCOLS = ("grpc", "http/protobuf", "http/json")
_TRACES_PATH = "/v1/traces"
_GRPC_PORT = 4317
_HTTP_PORT = 4318
_GRPC_SCHEMES = {"grpc": "http", "grpcs": "https"}


@dataclass(frozen=True, slots=True)
class Endpoint:
    url: str = field(repr=False)  # its query may hold a key
    protocol: str = PROTOBUF
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    timeout: float = 10
    compression: str = "none"
    certificate: str = ""
    client_key: str = ""
    client_certificate: str = ""

    @property
    def name(self) -> str:
        """Safe to show and to store. The outbox keeps spans, and its record of what was sent, under this name."""
        parts = urlsplit(self.url)
        scheme = parts.scheme.replace("http", "grpc") if self.protocol == GRPC else parts.scheme
        return f"{scheme}://{parts.netloc}{parts.path}"

    @property
    def is_local(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        return host in ("localhost", "::1") or (host.startswith("127.") and host.replace(".", "").isdecimal())


def parse_url(text: str, protocol: str, *, verbatim: bool = False, insecure: bool = False) -> tuple[str, str, str]:
    """The URL to post to, the protocol, and `user:password` if the URL has them. `protocol` may be empty."""
    text = text.strip()
    has_scheme = "://" in text
    try:
        parts = urlsplit(text if has_scheme else f"http://{text}")
        port = parts.port
        host = (parts.hostname or "").encode("idna").decode()
    except ValueError as error:
        raise BridgeError("the endpoint has an invalid host or port") from error
    if parts.scheme not in ("http", "https", *_GRPC_SCHEMES) or not host or not text.isprintable() or " " in text:
        raise BridgeError(f"the endpoint must be a URL such as {DEFAULT_URL} or grpc://localhost:{_GRPC_PORT}")
    if parts.scheme in _GRPC_SCHEMES or (not protocol and port == _GRPC_PORT):
        protocol = GRPC
    scheme = _GRPC_SCHEMES.get(parts.scheme, parts.scheme)
    netloc = (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")
    if not has_scheme and not insecure and not Endpoint(f"http://{netloc}").is_local:
        scheme = "http" if port == _HTTP_PORT and protocol != GRPC else "https"
    path = parts.path
    if protocol == GRPC:
        path = ""
    elif not verbatim and not path.rstrip("/").endswith(_TRACES_PATH):
        path = path.rstrip("/") + _TRACES_PATH
    login = unquote(parts.netloc.rpartition("@")[0])
    return urlunsplit((scheme, netloc, path, parts.query, "")), protocol or PROTOBUF, login
