"""This module describes an OTLP endpoint, and reads its URL as people type it."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import unquote, urlsplit, urlunsplit

from otel_bridge.model.errors import BridgeError

GRPC = "grpc"
PROTOBUF = "http/protobuf"
JSON = "http/json"
PROTOCOLS = (GRPC, PROTOBUF, JSON)

# The ports and the path are the defaults of the OTLP specification.
_GRPC_PORT = 4317
_HTTP_PORT = 4318
_TRACES_PATH = "/v1/traces"
DEFAULT_URL = f"http://localhost:{_HTTP_PORT}"
DEFAULT_GRPC_URL = f"http://localhost:{_GRPC_PORT}"
_GRPC_SCHEMES = {"grpc": "http", "grpcs": "https"}
# Spans wait under this and the name of a variable, if that variable does not say clearly who is to get them.
HELD_PREFIX = "held://"

_HOST = re.compile(r"[\w.-]+|[0-9a-f:.]+(%.+)?", re.ASCII | re.IGNORECASE)
# These are what a server listens on. As an endpoint, they mean this machine.
_WILDCARD_HOSTS = ("0.0.0.0", "::")


class Account(NamedTuple):
    """Tells one of the accounts at a URL from the others. `accounts.py` says how."""

    label: str = ""  # ends the destination's name; the default account has none
    key: str = ""  # a digest of the credentials, if there are any
    default_key: str | None = None  # that of the default account, if the top of config.toml names this URL
    replaces: "Account | None" = None  # the account whose key a flag or a variable has replaced


@dataclass(frozen=True, slots=True)
class Endpoint:
    """An endpoint says where spans are sent, and how."""

    url: str = field(repr=False)  # its query may hold a key
    protocol: str = PROTOBUF
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    timeout: float = 10  # in seconds, the default of the OTLP specification
    compression: str = "none"
    certificate: str = ""
    client_key: str = ""
    client_certificate: str = ""
    problem: str = ""  # why nothing may be sent; the URL then begins with HELD_PREFIX
    account: Account = field(default_factory=Account)

    @property
    def name(self) -> str:
        """Return the destination's name, which is safe to show. The outbox keeps spans under it."""
        return destination_name(self.address, self.account)

    @property
    def address(self) -> str:
        """Return the URL without anything that may be a secret."""
        parts = urlsplit(self.url)
        scheme = parts.scheme.replace("http", "grpc") if self.protocol == GRPC else parts.scheme
        return f"{scheme}://{parts.netloc}{parts.path}"

    @property
    def is_local(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        return _is_loopback(host) or host in _WILDCARD_HOSTS

    @property
    def may_be_local_jaeger(self) -> bool:
        """Tell whether this is where docker-compose.yml, or a Jaeger with its defaults, takes spans."""
        return self.is_local and urlsplit(self.url).port in (_GRPC_PORT, _HTTP_PORT)


class ParsedUrl(NamedTuple):
    """This is what the text of an endpoint says."""

    url: str  # to which requests go; it holds no credentials
    protocol: str
    login: str  # `user:password`, if the text had them


def destination_name(address: str, account: Account) -> str:
    return f"{address}#{account.label}" if account.label else address


def address_of(destination: str) -> str:
    return destination.partition("#")[0]


def same_server(first: str, second: str) -> bool:
    """Tell whether two URLs, as a user typed them, have one address."""
    try:
        return first == second or _typed_address(first) == _typed_address(second)
    except BridgeError:
        return False


def parse_url(text: str, protocol: str, *, verbatim: bool = False, insecure: bool = False) -> ParsedUrl:
    """Complete the URL that a user gave.

    An empty `protocol` is chosen by the URL. With `verbatim` no path is added. With `insecure` a remote host that is
    written without a scheme gets no TLS.
    """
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
    if _is_slip(host, port, parts.netloc):
        raise BridgeError("the endpoint has an invalid host or port")

    if parts.scheme in _GRPC_SCHEMES or (not protocol and port == _GRPC_PORT):
        protocol = GRPC
    scheme = _GRPC_SCHEMES.get(parts.scheme, parts.scheme)
    if not has_scheme and not insecure and not _is_loopback(host):
        is_plain_collector = port == _HTTP_PORT and protocol != GRPC
        scheme = "http" if is_plain_collector else "https"

    netloc = f"[{host}]" if ":" in host else host
    if port:
        netloc += f":{port}"
    path = parts.path
    if protocol == GRPC:
        path = ""
    elif not verbatim and not path.rstrip("/").endswith(_TRACES_PATH):
        path = path.rstrip("/") + _TRACES_PATH
    login = unquote(parts.netloc.rpartition("@")[0])
    return ParsedUrl(urlunsplit((scheme, netloc, path, parts.query, "")), protocol or PROTOBUF, login)


def _is_slip(host: str, port: int | None, netloc: str) -> bool:
    """Tell whether a URL that can be parsed would lead to a server that nobody means.

    `4318` is a number that names a host, `http:/collector` names the host `http`, and `collector:$UNSET` the port 80.
    """
    if not _HOST.fullmatch(host) or host.isdecimal() or host in ("http", "https", "grpcs"):
        return True
    return port == 0 or netloc.endswith(":")


def _typed_address(text: str) -> str:
    parsed = parse_url(text, "")
    return Endpoint(parsed.url, parsed.protocol).address


def _is_loopback(host: str) -> bool:
    if host in ("localhost", "::1"):
        return True
    return host.startswith("127.") and host.replace(".", "").isdecimal()
