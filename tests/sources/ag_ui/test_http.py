"""The middleware and the proxy are tested over real connections, and must behave alike."""

import asyncio
import gzip
import json
import socket
import sys
import threading
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import httpx
import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse, RedirectResponse, Response, StreamingResponse
from starlette.routing import Route

from otel_bridge import serving as server
from otel_bridge.ag_ui import TracingMiddleware
from otel_bridge.sources.ag_ui.assembly.run import RunAssembler
from otel_bridge.sources.ag_ui.proxy.upstream import parse_upstream
from tests.sources.ag_ui.making import finished, request, runs, sse, started, text, untimed, user
from tests.sources.ag_ui.servers import Program, client, proxy, serving
from tests.support.running import cli, convert, free_port, wait_for
from tests.support.sink import Sink
from tests.support.spans import assert_sound, one, tree

SSE = "text/event-stream"
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
CALLER = "00f067aa0ba902b7"
# The real command gives an open stream five seconds to end.
COMMAND_THAT_STOPS_QUICKLY = """
from otel_bridge import serving
from otel_bridge.cli.main import run
serving._SHUTDOWN_TIMEOUT_SECONDS = 0.2
raise SystemExit(run())
"""


def events_of(run):
    return untimed([started(run=run, thread=run), *text((1, "Good "), (2, "day ☀")), finished(3)])


class ScriptedAgent:
    """This server does what the request's path says. A `held` stream pauses after three events until `gate` is set."""

    def __init__(self):
        self.gate = threading.Event()
        self.closed = set()
        self.holding = set()
        self.app = Starlette(routes=[Route("/{what:path}", self.answer, methods=["GET", "POST", "PUT"])])

    async def answer(self, asked):
        what = asked.path_params["what"]
        body = await asked.body()
        if what.startswith("echo"):
            seen = {"path": asked.scope["raw_path"].decode(), "query": asked.url.query, "size": len(body)}
            response = JSONResponse(seen | {"headers": dict(asked.headers)}, 201)
            response.set_cookie("a", "1")
            response.set_cookie("b", "2")
            return response
        run = json.loads(body)["runId"]
        whole = sse(events_of(run))
        if what == "raises":
            raise KeyError("early")
        responses = {
            "moved": RedirectResponse("/whole"),
            "refuses": Response("no", 422),
            "whole": Response(b": hi\r\n\r\n" + whole, media_type=SSE),
            "gzip": Response(gzip.compress(whole, mtime=0), headers={"content-encoding": "gzip"}, media_type=SSE),
            "foreign": Response(b'data: {"choices": []}\n\ndata: [DONE]\n\n', media_type=SSE),
            "protobuf": Response(b"\0\0\0\0", media_type="application/vnd.ag-ui.event+proto"),
        }
        return responses.get(what) or StreamingResponse(self.stream(what, run), media_type=SSE)

    async def stream(self, what, run):
        try:
            yield sse(events_of(run)[:3])
            if what == "breaks":
                raise KeyError("late")
            if what == "held":
                self.holding.add(run)
                while not self.gate.is_set():
                    await asyncio.sleep(0.05)
                yield sse(events_of(run)[3:])
        finally:
            self.closed.add(run)


@pytest.fixture(scope="module")
def proxied(tmp_path_factory):
    """Run one proxy for many tests, since it takes a while to start."""
    agent = ScriptedAgent()
    folder = tmp_path_factory.mktemp("proxy")
    places = {"HOME": str(folder), "OTELBRIDGE_HOME": str(folder / "bridge")}
    with Sink() as sink, serving(agent.app) as upstream, proxy(upstream, sink.url, folder, **places) as program:
        yield SimpleNamespace(
            agent=agent, url=program.url, spans=lambda: sink.spans, program=program, upstream=upstream
        )


@pytest.fixture(params=["middleware", "proxy"])
def way(request):
    """Run the test through the middleware, and through the proxy. Its run is named after the test."""
    with ExitStack() as stack:
        if request.param == "proxy":
            found = request.getfixturevalue("proxied")
        else:
            agent = ScriptedAgent()
            spans = request.getfixturevalue("traced")
            found = SimpleNamespace(
                agent=agent, url=stack.enter_context(serving(TracingMiddleware(agent.app))), spans=spans
            )
        found.name = request.param
        found.run = request.node.name
        found.agent.gate.clear()
        yield found


@contextmanager
def asking(way, what, **headers):
    body = request(user(), run=way.run, thread=way.run)
    with client() as http, http.stream("POST", f"{way.url}/{what}", json=body, headers=headers) as response:
        yield response


def ask(way, what, **headers):
    with asking(way, what, **headers) as response:
        return response.status_code, b"".join(response.iter_raw())


def trace_of(way):
    """Wait until the test's run has ended, and return its spans."""

    def spans():
        found = [span for span in way.spans() if span.get("session.id") == way.run]
        return found if runs(found) else None

    return wait_for(spans, what="the trace")


@pytest.mark.parametrize("what", ["whole", "gzip"])
def test_the_same_bytes_arrive_and_the_run_joins_the_callers_trace(way, what):
    whole = sse(events_of(way.run))
    sent = gzip.compress(whole, mtime=0) if what == "gzip" else b": hi\r\n\r\n" + whole
    assert ask(way, what, traceparent=f"00-{TRACE}-{CALLER}-01") == (200, sent)
    spans = trace_of(way)
    assert tree(spans) == "invoke_agent ag-ui\n  message\n"
    assert {span.trace for span in spans} == {TRACE}
    assert (runs(spans)[0].parent, runs(spans)[0]["otel_bridge.prompt.length"]) == (CALLER, 5)


def test_nothing_is_buffered(way):
    with asking(way, "held") as response:
        chunks = response.iter_raw()
        first = next(chunks)  # This would never come from a buffer.
        way.agent.gate.set()
        assert first + b"".join(chunks) == sse(events_of(way.run))
    assert runs(trace_of(way))[0].outcome == "ok"


def test_a_client_that_leaves_stops_the_agent_and_leaves_an_unfinished_run(way):
    with asking(way, "held") as response:
        next(response.iter_raw())
    assert tree(trace_of(way)) == "invoke_agent ag-ui [unfinished: client_disconnected]\n  message [unfinished]\n"
    wait_for(lambda: way.run in way.agent.closed)


def test_a_stream_that_just_stops_is_unfinished(way):
    assert ask(way, "stops")[0] == 200
    assert tree(trace_of(way)) == "invoke_agent ag-ui [unfinished]\n  message [unfinished]\n"


def test_a_stream_that_breaks_also_breaks_for_the_client(way):
    with pytest.raises(httpx.RemoteProtocolError):
        ask(way, "breaks")
    assert runs(trace_of(way))[0]["error.type"] == ("upstream_disconnected" if way.name == "proxy" else "KeyError")
    if way.name == "proxy":
        assert "ERROR" not in way.program.output


@pytest.mark.parametrize(("what", "status"), [("refuses", 422), ("raises", 500)])
def test_a_run_that_never_starts_is_a_failed_run(way, what, status):
    assert ask(way, what)[0] == status
    (run,) = trace_of(way)
    assert (run.outcome, run["http.response.status_code"], run["agui.events.count"]) == ("error", status, 0)
    assert "otel_bridge.time_to_first_event_ms" not in run.attributes


def test_other_responses_pass_and_make_no_span(way):
    assert [ask(way, what)[0] for what in ("foreign", "echo", "moved", "whole")] == [200, 201, 307, 200]
    assert len(trace_of(way)) == 2


def test_protobuf_passes_with_a_warning(way, swallowed):
    assert ask(way, "protobuf") == (200, b"\0\0\0\0")
    wait_for(lambda: "it is protobuf" in (way.program.output if way.name == "proxy" else str(swallowed)))
    swallowed.clear()


def test_200_streams_at_once(way):
    host, port = way.url.removeprefix("http://").split(":")
    names = {f"{way.run}{number}" for number in range(200)}
    with ExitStack() as stack:
        connections = [stack.enter_context(socket.create_connection((host, int(port)), 60)) for _ in names]
        for name, connection in zip(names, connections, strict=True):
            body = json.dumps(request(user(), run=name, thread=name))
            connection.sendall(f"POST /held HTTP/1.0\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode())
        wait_for(lambda: names <= way.agent.holding, 120)
        way.agent.gate.set()
        for name, connection in zip(names, connections, strict=True):
            response = stack.enter_context(connection.makefile("rb")).read()
            assert response.partition(b"\r\n\r\n")[2] == sse(events_of(name))

    def all_spans():
        found = [span for span in way.spans() if span.get("session.id") in names]
        return found if len(found) == 400 else None

    spans = wait_for(all_spans, 120)
    assert_sound(spans)
    assert {span.outcome for span in spans} == {"ok"}


def test_a_fault_in_the_middleware_never_reaches_the_client(traced, monkeypatch, swallowed):
    monkeypatch.setattr(RunAssembler, "take", lambda *_: 1 / 0)
    with serving(TracingMiddleware(ScriptedAgent().app)) as url:
        assert ask(SimpleNamespace(url=url, run="r"), "whole")[1].endswith(sse(events_of("r")))
    assert swallowed
    swallowed.clear()


def test_the_proxy_passes_requests_and_headers_as_they_are(proxied):
    headers = {"authorization": "Bearer abc", "connection": "x-hop", "x-hop": "1", "origin": "http://localhost:3000"}
    with client() as http:
        response = http.put(f"{proxied.url}/echo/a%2Fb?x=%20&x=2", headers=headers, content=iter([b"x" * 300_000] * 9))
        direct = http.get(f"{proxied.upstream}/echo")
        assert http.get(f"{proxied.url}/echo").json()["size"] == 0
    seen = response.json()
    assert (seen["path"], seen["query"], seen["size"]) == ("/echo/a%2Fb", "x=%20&x=2", 2_700_000)
    sent = dict(response.request.headers)
    assert seen["headers"] == {name: value for name, value in sent.items() if name not in ("connection", "x-hop")}
    assert [name for name, _ in response.headers.raw] == [name for name, _ in direct.headers.raw]


def test_the_proxy_forwards_only_to_its_upstream(proxied):
    with Sink() as other, client() as http:
        authority = other.url.removeprefix("http://")
        for target in (f"{other.url}/echo", f"//{authority}/echo", f"@{authority}/echo", "/echo"):
            extensions = {"target": target.encode()}
            http.post(proxied.url, json=request(), headers={"host": authority}, extensions=extensions)
        assert other.requests == []
    assert proxied.url.startswith("http://127.0.0.1:")


@pytest.mark.parametrize(
    ("url", "path", "target"),
    [
        ("http://a", b"/x/../y", b"/x/../y?q"),
        ("http://a/agent", b"/", b"/agent?q"),
        ("http://a/agent/", b"/run", b"/agent/run?q"),
        ("http://a/agent", b"/%2e%2e/admin", None),
        ("http://a", b"http://b/", None),
    ],
)
def test_the_path_of_the_upstream_goes_before_that_of_the_request(url, path, target):
    assert parse_upstream(url).target(path, b"q") == target


def test_an_upstream_that_is_down_gives_502_and_a_failed_run(sink, tmp_path):
    with proxy(f"http://127.0.0.1:{free_port()}", sink.url, tmp_path) as program:
        assert ask(SimpleNamespace(url=program.url, run="r"), "whole?key=hush")[0] == 502
        assert program.stop() == 0
    assert tree(sink.spans) == "invoke_agent ag-ui [error: upstream_unreachable]\n"
    assert "no answer from http://127.0.0.1:" in program.output
    assert "hush" not in program.output


def test_stopping_the_proxy_loses_nothing_and_its_recording_is_the_same_trace(sink, tmp_path):
    agent = ScriptedAgent()
    flags = ["--record", tmp_path / "streams", "--agent", "greeter", "--content", "full"]
    launcher = [sys.executable, "-c", COMMAND_THAT_STOPS_QUICKLY]
    sink.stop()
    with serving(agent.app) as upstream, proxy(upstream, sink.url, tmp_path, *flags, launcher=launcher) as program:
        ask(SimpleNamespace(url=program.url, run="done"), "whole")
        with asking(SimpleNamespace(url=program.url, run="open"), "held") as response:
            chunks = response.iter_raw()
            next(chunks)
            assert program.stop() == 0
    assert "the outbox holds 4 spans" in program.output
    assert "Traceback" not in program.output
    assert cli("flush", "--endpoint", sink.start().url).status == 0
    assert [run.get("error.type") for run in runs(sink.spans)] == [None, "cancelled"]
    imported = convert(tmp_path / "streams", "--content", "full")
    assert sorted(imported, key=lambda span: span.id) == sorted(sink.spans, key=lambda span: span.id)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--upstream", "localhost:8000"], "must be an http or https URL"),
        (["--upstream", "http://127.0.0.1:x"], "invalid host or port"),
        (["--upstream", "http://me:hush@127.0.0.1"], "takes no login"),
        (["--upstream", "http://localhost:PORT"], "the proxy's own address"),
        (["--upstream", "http://127.0.0.1:PORT", "--record", __file__], "it is a file"),
    ],
)
def test_bad_flags_get_a_clear_error(flags, message, sink):
    port = str(free_port())
    done = cli("proxy", "--port", port, "--endpoint", sink.url, *(flag.replace("PORT", port) for flag in flags))
    assert (done.status, message in done.err, "hush" in done.err) == (1, True, False)


def test_a_missing_extra_is_named(monkeypatch, sink):
    monkeypatch.setattr(server, "find_spec", lambda name: None)
    done = cli("proxy", "--upstream", sink.url, "--endpoint", sink.url)
    assert done.status == 1
    assert "Install otel-bridge[server]" in done.err


def test_the_example_server(sink, tmp_path):
    port = free_port()
    command = [sys.executable, "examples/ag_ui_server.py", "--port", port]
    with Program(command, tmp_path / "log", OTELBRIDGE_ENDPOINT=sink.url) as program:
        program.wait_for_port(port)
        ask(SimpleNamespace(url=f"http://127.0.0.1:{port}", run="r"), "")
        wait_for(lambda: len(sink.spans) == 5)
    assert tree(sink.spans) == (
        "invoke_agent weather\n  step look_up\n    execute_tool forecast\n  step answer\n    message\n"
    )
    assert one(sink.spans, "message")["otel_bridge.stream.stalls"] >= 1
