"""This transport sends OTLP over gRPC."""

import os
import re
from pathlib import Path
from typing import Any
from urllib import request
from urllib.parse import urlsplit

import grpc
from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otel_bridge import __version__
from otel_bridge.delivery.answers import Answer, Verdict, accepted, finalize, timed_out
from otel_bridge.delivery.grpc_shutdown import GrpcShutdown
from otel_bridge.delivery.tls import system_authorities, tls_context
from otel_bridge.model.errors import BridgeError
from otel_bridge.settings.endpoint import Endpoint

_EXPORT_METHOD = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_COMPRESSION = {"gzip": grpc.Compression.Gzip, "deflate": grpc.Compression.Deflate}
_TEXT_HEADER_NAME = re.compile(r"[a-z0-9_.-]+(?<!-bin)")
_FORK_SUPPORT = "GRPC_ENABLE_FORK_SUPPORT"
_IMPORTING_PID = os.getpid()
# Every other code means that the backend is unavailable.
_VERDICTS = {
    grpc.StatusCode.INVALID_ARGUMENT: Verdict.REFUSED,
    grpc.StatusCode.FAILED_PRECONDITION: Verdict.REFUSED,
    grpc.StatusCode.ALREADY_EXISTS: Verdict.REFUSED,
    # The specification lets these two be tried again, but they speak of the data.
    grpc.StatusCode.OUT_OF_RANGE: Verdict.SERVER_ERROR,
    grpc.StatusCode.DATA_LOSS: Verdict.SERVER_ERROR,
    grpc.StatusCode.INTERNAL: Verdict.SERVER_ERROR,
    grpc.StatusCode.UNKNOWN: Verdict.SERVER_ERROR,
    grpc.StatusCode.UNAUTHENTICATED: Verdict.MISCONFIGURED,
    grpc.StatusCode.PERMISSION_DENIED: Verdict.MISCONFIGURED,
    grpc.StatusCode.UNIMPLEMENTED: Verdict.MISCONFIGURED,
    grpc.StatusCode.NOT_FOUND: Verdict.MISCONFIGURED,
}

_shutdown = GrpcShutdown()


class GrpcTransport:
    """This transport keeps its channel open for as long as the backend is available."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._channel: grpc.Channel | None = None

    def send(self, body: bytes, timeout: float) -> Answer:
        answer = finalize(self._export(body, timeout), self._endpoint)
        if answer.verdict is Verdict.UNAVAILABLE:
            self.close()  # A channel has a backoff of its own, of up to two minutes.
        return answer

    def close(self) -> bool:
        channel = self._channel
        self._channel = None
        was_open = channel is not None
        if channel is not None:
            channel.close()
        del channel  # gRPC runs for as long as the object exists.
        _shutdown.after_closing(self)
        return was_open

    def _export(self, body: bytes, timeout: float) -> Answer:
        for name in self._endpoint.headers:
            if not _TEXT_HEADER_NAME.fullmatch(name):
                return Answer(Verdict.MISCONFIGURED, f"gRPC cannot carry text in a header named {name}")

        if _is_unsafe_after_fork():
            return Answer(Verdict.MISCONFIGURED, f"{_FORK_SUPPORT} is off, so a forked child cannot use gRPC")

        channel = self._channel
        if channel is None:
            _shutdown.before_opening(self)
            try:
                channel = _open_channel(self._endpoint)
            except OSError as error:
                return Answer(Verdict.MISCONFIGURED, f"cannot load the TLS files: {error}")
            except BridgeError as error:
                return Answer(Verdict.MISCONFIGURED, str(error))
            self._channel = channel

        # The generated stub takes only messages, and the body is encoded already.
        export: grpc.UnaryUnaryMultiCallable[bytes, ExportTraceServiceResponse] = channel.unary_unary(
            _EXPORT_METHOD, request_serializer=None, response_deserializer=ExportTraceServiceResponse.FromString
        )
        try:
            response = export(body, timeout=timeout, metadata=tuple(self._endpoint.headers.items()))
        except grpc.RpcError as error:
            return _interpret_error(error, timeout)
        return accepted(response.partial_success.rejected_spans, response.partial_success.error_message)


def _is_unsafe_after_fork() -> bool:
    """Tell whether this is a forked child in which gRPC would hang, or abort the process."""
    return os.getpid() != _IMPORTING_PID and os.environ.get(_FORK_SUPPORT, "").lower() in ("0", "false", "no")


def _open_channel(endpoint: Endpoint) -> grpc.Channel:
    url = urlsplit(endpoint.url)
    is_secure = url.scheme == "https"
    default_port = 443 if is_secure else 4317
    target = url.netloc if url.port else f"{url.netloc}:{default_port}"
    proxy = "" if endpoint.is_local else _proxy_for(target)
    options: list[tuple[str, str | int]] = [
        ("grpc.primary_user_agent", f"otel-bridge/{__version__}"),
        ("grpc.enable_http_proxy", int(bool(proxy))),
        # A new channel would otherwise take over the backoff of the one before it.
        ("grpc.use_local_subchannel_pool", 1),
    ]
    if proxy:
        options.append(("grpc.http_proxy", proxy))
    compression = _COMPRESSION.get(endpoint.compression)
    if is_secure:
        return grpc.secure_channel(target, _credentials(endpoint), options, compression)
    return grpc.insecure_channel(target, options, compression)


def _proxy_for(target: str) -> str:
    """Return the proxy to tunnel through, if any. gRPC itself reads only the variables that are in lower case."""
    proxies = request.getproxies()
    proxy = proxies.get("grpc") or proxies.get("https") or proxies.get("http")
    if not proxy or request.proxy_bypass(target):
        return ""
    if "://" not in proxy:
        return f"http://{proxy}"
    if not proxy.startswith("http://"):
        # gRPC would connect directly instead.
        raise BridgeError("gRPC can use only a proxy whose URL begins with http://")
    return proxy


def _credentials(endpoint: Endpoint) -> grpc.ChannelCredentials:
    # gRPC aborts the whole process on a key without a certificate, and the other way round, so ssl checks them first.
    tls_context(endpoint)
    return grpc.ssl_channel_credentials(
        root_certificates=_read_if_named(endpoint.certificate) or _default_authorities(),
        private_key=_read_if_named(endpoint.client_key or endpoint.client_certificate),
        certificate_chain=_read_if_named(endpoint.client_certificate),
    )


def _default_authorities() -> bytes | None:
    """Return the authorities that HTTP trusts too, and those of gRPC's own variable. None means its built-in ones."""
    authorities = system_authorities()
    grpc_file = os.environ.get("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "")
    if os.path.isfile(grpc_file):
        authorities += b"\n" + Path(grpc_file).read_bytes()
    return authorities or None


def _read_if_named(path: str) -> bytes | None:
    return Path(path).read_bytes() if path else None


def _interpret_error(error: grpc.RpcError, timeout: float) -> Answer:
    code = error.code()
    if code is grpc.StatusCode.DEADLINE_EXCEEDED:
        return timed_out(timeout)

    verdict = _VERDICTS.get(code, Verdict.UNAVAILABLE)
    details = error.details() or ""
    retry_after = _retry_after(error)
    if code is grpc.StatusCode.RESOURCE_EXHAUSTED and not retry_after:
        # A server that expects to recover says when, so this may be a limit that these spans will always exceed.
        verdict = Verdict.SERVER_ERROR
    if code is grpc.StatusCode.UNAVAILABLE and "CERTIFICATE_VERIFY_FAILED" in details:
        verdict = Verdict.MISCONFIGURED
        details = details[details.index("CERTIFICATE_VERIFY_FAILED") :]
    # A reason is cut to one line, and gRPC names the cause last.
    details = details.removeprefix("failed to connect to all addresses; last error: ")
    return Answer(verdict, f"gRPC {code.name}: {details}", retry_after)


def _retry_after(error: grpc.RpcError) -> float:
    """Return the seconds that the error's RetryInfo asks for, or 0."""
    metadata: Any = error.trailing_metadata()
    encoded_status = dict(metadata or ()).get("grpc-status-details-bin", b"")
    retry_info = RetryInfo()
    try:
        for detail in Status.FromString(encoded_status).details:
            if detail.Unpack(retry_info):
                return float(retry_info.retry_delay.ToNanoseconds() / 1e9)
    except DecodeError:
        pass
    return 0
