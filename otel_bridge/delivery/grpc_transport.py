"""OTLP over gRPC."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import grpc
from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otel_bridge import __version__
from otel_bridge.delivery.tls import tls_context
from otel_bridge.delivery.transport import Answer, Verdict, settled
from otel_bridge.settings.endpoint import Endpoint

_EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_COMPRESSION = {"gzip": grpc.Compression.Gzip, "deflate": grpc.Compression.Deflate}
_HEADER_NAME = re.compile(r"[a-z0-9_.-]+(?<!-bin)")
_Code = grpc.StatusCode
_VERDICTS = {
    _Code.INVALID_ARGUMENT: Verdict.REFUSED,
    **dict.fromkeys((_Code.INTERNAL, _Code.UNKNOWN), Verdict.SERVER_ERROR),
    **dict.fromkeys(
        (_Code.UNAUTHENTICATED, _Code.PERMISSION_DENIED, _Code.UNIMPLEMENTED, _Code.NOT_FOUND), Verdict.MISDIRECTED
    ),
}


class GrpcTransport:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._channel: grpc.Channel | None = None

    def send(self, body: bytes, timeout: float) -> Answer:
        answer = settled(self._export(body, timeout), self._endpoint)
        if answer.verdict is Verdict.UNAVAILABLE:
            self.close()  # a channel has its own backoff, of up to two minutes
        return answer

    def close(self) -> None:
        if self._channel is not None:
            self._channel.close()
            self._channel = None

    def _export(self, body: bytes, timeout: float) -> Answer:
        for name in self._endpoint.headers:
            if not _HEADER_NAME.fullmatch(name):
                return Answer(Verdict.MISDIRECTED, f"gRPC cannot carry text in a header named {name}")
        try:
            self._channel = self._channel or _channel(self._endpoint)
            export: grpc.UnaryUnaryMultiCallable[bytes, ExportTraceServiceResponse] = self._channel.unary_unary(
                _EXPORT, None, ExportTraceServiceResponse.FromString
            )
            success = export(body, timeout=timeout, metadata=tuple(self._endpoint.headers.items())).partial_success
        except grpc.RpcError as error:
            return _judge(error, timeout)
        except OSError as error:
            return Answer(Verdict.MISDIRECTED, f"cannot load the TLS files: {error}")
        rejected = max(success.rejected_spans, 0)
        return Answer(Verdict.ACCEPTED, (success.error_message or "no reason given") if rejected else "", 0, rejected)


def _channel(endpoint: Endpoint) -> grpc.Channel:
    parts = urlsplit(endpoint.url)
    secure = parts.scheme == "https"
    target = parts.netloc if parts.port else f"{parts.netloc}:{443 if secure else 4317}"
    options = [
        ("grpc.primary_user_agent", f"otel-bridge/{__version__}"),
        ("grpc.enable_http_proxy", int(not endpoint.is_local)),
        ("grpc.use_local_subchannel_pool", 1),
    ]
    compression = _COMPRESSION.get(endpoint.compression)
    if not secure:
        return grpc.insecure_channel(target, options, compression)
    tls_context(endpoint)  # gRPC aborts the whole process on a key without a certificate, and the other way round
    paths = (endpoint.certificate, endpoint.client_key or endpoint.client_certificate, endpoint.client_certificate)
    credentials = grpc.ssl_channel_credentials(*(Path(path).read_bytes() if path else None for path in paths))
    return grpc.secure_channel(target, credentials, options, compression)


def _judge(error: grpc.RpcError, timeout: float) -> Answer:
    code = error.code()
    details = error.details() or ""
    if code is _Code.DEADLINE_EXCEEDED:
        return Answer(Verdict.UNAVAILABLE, f"no answer within {timeout:g} s")
    verdict = _VERDICTS.get(code, Verdict.UNAVAILABLE)
    if code is _Code.RESOURCE_EXHAUSTED and "larger than max" in details:
        verdict = Verdict.TOO_LARGE
    if code is _Code.UNAVAILABLE and "CERTIFICATE_VERIFY_FAILED" in details:
        verdict = Verdict.MISDIRECTED
        details = details[details.index("CERTIFICATE_VERIFY_FAILED") :]
    details = details.removeprefix("failed to connect to all addresses; last error: ")  # the cause comes last
    return Answer(verdict, f"gRPC {code.name}: {details}", _retry_after(error))


def _retry_after(error: grpc.RpcError) -> float:
    info = RetryInfo()
    metadata: Any = error.trailing_metadata()
    for key, value in metadata or ():
        if key == "grpc-status-details-bin":
            try:
                if any(detail.Unpack(info) for detail in Status.FromString(value).details):
                    return float(info.retry_delay.ToNanoseconds() / 1e9)
            except DecodeError:
                break
    return 0
