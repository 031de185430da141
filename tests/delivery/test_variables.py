"""The standard OTEL_* variables have their effect on what a backend receives."""

import os
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import grpc
import pytest
import trustme

from otel_bridge.settings.endpoint import Endpoint
from tests.delivery.making import SESSION, deliver, encoded
from tests.support.running import cli, cli_process, convert
from tests.support.sink import HANG, GrpcSink, Sink
from tests.support.spans import by_id

BOTH = pytest.mark.parametrize("kind", [Sink, GrpcSink])


@pytest.fixture
def otlp(monkeypatch):
    def set_variables(**values):
        for name, value in values.items():
            monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", str(value))

    return set_variables


def imported(sink):
    result = cli("import", SESSION, "--close")
    assert result.status == 0, result.err
    assert by_id(sink.spans) == by_id(convert(SESSION))
    return sink.requests[0]


@pytest.mark.parametrize(
    ("variable", "given", "path"),
    [
        ("ENDPOINT", "", "/v1/traces"),
        ("ENDPOINT", "/otlp/", "/otlp/v1/traces"),
        ("ENDPOINT", "/my%20team/å?key=1", "/my%20team/%C3%A5/v1/traces?key=1"),
        ("TRACES_ENDPOINT", "/as/it/is", "/as/it/is"),
        ("TRACES_ENDPOINT", "", "/"),
    ],
)
def test_the_endpoint(sink, otlp, variable, given, path):
    with Sink() as other:
        otlp(**{"ENDPOINT": other.url} | {variable: sink.url + given})
        assert imported(sink).path == path
        assert other.requests == []


@pytest.mark.parametrize(
    ("protocol", "content_type"), [("http/protobuf", "application/x-protobuf"), ("http/json", "application/json")]
)
@pytest.mark.parametrize("compression", ["none", "gzip", "deflate"])
def test_protocol_and_compression_over_http(sink, otlp, protocol, content_type, compression):
    otlp(ENDPOINT=sink.url, PROTOCOL=protocol, COMPRESSION=compression)
    headers = imported(sink).headers
    assert headers["content-type"] == content_type
    assert headers.get("content-encoding", "none") == compression


@pytest.mark.parametrize(("compression", "number"), [("none", 0), ("deflate", 1), ("gzip", 2)])
def test_protocol_and_compression_over_grpc(otlp, compression, number):
    """A handler cannot see the compression, but a server can refuse one."""
    for allowed, is_taken in ((1 | 1 << number, True), (1, number == 0)):
        with GrpcSink(options=[("grpc.compression_enabled_algorithms_bitset", allowed)]) as sink:
            otlp(ENDPOINT=sink.url.replace("grpc", "http"), PROTOCOL="grpc", COMPRESSION=compression)
            assert (cli("import", SESSION, "--close").status == 0) == is_taken
            assert by_id(sink.spans) == (by_id(convert(SESSION)) if is_taken else {})


@BOTH
def test_headers_and_those_for_traces_in_their_place(otlp, kind):
    with kind() as sink:
        otlp(ENDPOINT=sink.url, HEADERS="Authorization=Basic%20YTpi==, x-team = a%2Cb")
        headers = imported(sink).headers
        assert headers["authorization"] == "Basic YTpi=="
        assert headers["x-team"] == "a,b"
        assert headers["user-agent"].startswith("otel-bridge/")
        otlp(TRACES_HEADERS="x-key=1")
        deliver(None, encoded([0]))
        assert sink.requests[-1].headers.keys() & {"x-key", "x-team"} == {"x-key"}


@pytest.mark.parametrize("name", ["x+key", "key-bin"])
def test_a_header_that_grpc_cannot_carry_is_named(otlp, name):
    with GrpcSink() as sink:
        otlp(HEADERS=f"{name}=private")
        assert f"a header named {name}" in deliver(sink.url, encoded([0]))[0].problem


@BOTH
@pytest.mark.parametrize("timeout", ["0.25", "250"])  # seconds as in Python's SDK, or milliseconds as specified
def test_the_timeout(otlp, kind, timeout):
    with kind(lambda request: HANG) as sink:
        otlp(ENDPOINT=sink.url, TIMEOUT=timeout)
        assert deliver(None, encoded([0]))[0].problem == "no answer within 0.25 s"


def test_service_name_and_resource(sink, otlp, monkeypatch):
    otlp(ENDPOINT=sink.url)
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "team=sh%C3%B6p,service.name=second")
    assert convert(SESSION)[0].resource["service.name"] == "second"
    monkeypatch.setenv("OTEL_SERVICE_NAME", "first")
    assert all(span.resource == {"service.name": "first", "team": "shöp"} for span in imported(sink).spans)


@BOTH
def test_a_proxy_is_not_used_for_this_machine(otlp, monkeypatch, kind):
    with kind() as sink, Sink() as proxy:
        otlp(ENDPOINT=sink.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, proxy.url)
        imported(sink)
        assert proxy.requests == []


def tls_sink(kind, authority, name="127.0.0.1", *, asks_for_certificate=False):
    own = authority.issue_cert(name)
    if kind is GrpcSink:
        pair = (own.private_key_pem.bytes(), own.cert_chain_pems[0].bytes())
        return kind(tls=grpc.ssl_server_credentials([pair], authority.cert_pem.bytes(), asks_for_certificate))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    own.configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED if asks_for_certificate else ssl.CERT_NONE
    return kind(tls=context)


def written(blob, path):
    blob.write_to_path(path)
    return path


@BOTH
def test_tls_needs_a_trusted_certificate_for_the_right_name(otlp, tmp_path, kind):
    authority = trustme.CA()
    with tls_sink(kind, authority) as sink, tls_sink(kind, authority, "other.test") as misnamed:
        assert "CERTIFICATE_VERIFY_FAILED" in deliver(sink.url, encoded([0]))[0].problem
        otlp(CERTIFICATE=written(authority.cert_pem, tmp_path / "ca.pem"))
        assert deliver(misnamed.url, encoded([0]))[0].waiting == 1
        assert misnamed.requests == []
        assert deliver(sink.url, [])[0].delivered == len(sink.spans) == 1


@BOTH
def test_a_client_certificate(otlp, tmp_path, kind):
    authority = trustme.CA()
    client = authority.issue_cert("laptop.test")
    with tls_sink(kind, authority, asks_for_certificate=True) as sink:
        otlp(CERTIFICATE=written(authority.cert_pem, tmp_path / "ca.pem"))
        assert deliver(sink.url, encoded([0]))[0].waiting == 1
        assert sink.requests == []
        otlp(CLIENT_CERTIFICATE=written(client.cert_chain_pems[0], tmp_path / "cert.pem"))
        otlp(CLIENT_KEY=written(client.private_key_pem, tmp_path / "key.pem"))
        assert cli("flush", "--endpoint", sink.url).status == 0
        assert len(sink.spans) == 1
        # Or both in one file, as curl takes them.
        otlp(CLIENT_KEY="", CLIENT_CERTIFICATE=written(client.private_key_and_cert_chain_pem, tmp_path / "both.pem"))
        deliver(sink.url, encoded([1]))
        assert len(sink.spans) == 2


@BOTH
@pytest.mark.parametrize("variable", ["CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"])
def test_a_file_that_holds_no_certificate_is_named(otlp, tmp_path, kind, variable):
    (tmp_path / "wrong.pem").write_text("not a certificate")
    with tls_sink(kind, trustme.CA()) as sink:
        otlp(**{variable: tmp_path / "wrong.pem"})
        assert "cannot load the TLS files" in deliver(sink.url, encoded([0]))[0].problem


@BOTH
def test_the_authorities_of_ssl_cert_file_are_trusted(monkeypatch, tmp_path, kind):
    authority = trustme.CA()
    monkeypatch.setenv("SSL_CERT_FILE", str(written(authority.cert_pem, tmp_path / "ca.pem")))
    with tls_sink(kind, authority) as sink:
        assert deliver(sink.url, encoded([0]))[0].delivered == 1


def test_grpc_prints_nothing_of_its_own():
    with tls_sink(GrpcSink, trustme.CA()) as sink:
        result = cli_process("status", "--endpoint", sink.url)
    assert "takes no spans" in result.out
    assert result.err == ""


@pytest.fixture
def proxy(monkeypatch):
    """Run a proxy that notes each tunnel and refuses it. Loopback counts as a remote host meanwhile."""
    tunnels = []

    class Handler(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            tunnels.append(self.path)
            self.send_error(403)

    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setattr(Endpoint, "is_local", False)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield SimpleNamespace(address=f"127.0.0.1:{server.server_port}", tunnels=tunnels)
        server.shutdown()


@BOTH
@pytest.mark.parametrize(("variable", "scheme"), [("HTTPS_PROXY", "http://"), ("https_proxy", "")])
def test_the_proxy_and_its_exceptions_in_either_case(proxy, otlp, monkeypatch, tmp_path, kind, variable, scheme):
    authority = trustme.CA()
    otlp(CERTIFICATE=written(authority.cert_pem, tmp_path / "ca.pem"))
    monkeypatch.setenv(variable, scheme + proxy.address)
    with tls_sink(kind, authority) as sink:
        assert deliver(sink.url, encoded([0]))[0].waiting == 1
        assert set(proxy.tunnels) == {f"127.0.0.1:{sink.port}"}
        monkeypatch.setenv("NO_PROXY", "other.test,127.0.0.1")
        assert deliver(sink.url, [])[0].delivered == 1


def test_grpc_does_not_go_around_a_proxy_that_it_cannot_use(proxy, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"socks5://{proxy.address}")
    with GrpcSink() as sink:
        assert "only a proxy whose URL begins with http://" in deliver(sink.url, encoded([0]))[0].problem
        assert sink.requests == []
