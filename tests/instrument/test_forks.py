"""A program may fork at any moment. Both sides go on, and deliver each span once."""

import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.request import urlopen

import pytest

from otel_bridge import DurableSpanExporter
from tests.delivery.making import balance_of, encoded, outbox_for, partial_success
from tests.instrument.programs import run_program
from tests.support.running import wait_for
from tests.support.sink import HANG, GrpcSink, Reply, Sink

BOTH = pytest.mark.parametrize("kind", [Sink, GrpcSink])
# The variable adds gRPC's own handlers of a fork, which programs that use gRPC often ask for.
EACH_WAY = pytest.mark.parametrize(
    ("kind", "variables"), [(Sink, {}), (GrpcSink, {}), (GrpcSink, {"GRPC_ENABLE_FORK_SUPPORT": "1"})]
)


def names(sink):
    return sorted(span.name.removeprefix("step ") for span in sink.spans)


@EACH_WAY
def test_children_that_are_forked_while_the_parent_sends(kind, variables):
    code = """
provider = otel_bridge.configure(endpoint=ENDPOINT)
children = []
for number in range(6):
    with otel_bridge.step(f"parent {number}"):
        pass
    if number % 2:
        provider.force_flush()
    if child := os.fork():
        children.append(child)
        continue
    import urllib.request
    with otel_bridge.step(f"child {number}"):
        pass
    is_flushed = provider.force_flush()
    provider.shutdown()
    os._exit(not is_flushed)
assert not any(os.waitpid(child, 0)[1] for child in children)
"""
    with kind() as sink:
        assert run_program(code, sink.url, **variables).stderr == ""
    assert names(sink) == [f"{side} {number}" for side in ("child", "parent") for number in range(6)]


@pytest.mark.parametrize("channels", [1, 2])
def test_grpc_has_shut_down_once_the_last_channel_is_closed(channels):
    """A fork closes them. A child that is forked during the shutdown can freeze when it opens a channel."""
    code = f"""
import psutil
from otel_bridge.delivery.transport import open_transport
from otel_bridge.settings.load import load_settings

process = psutil.Process()
transports = [open_transport(load_settings(endpoint=ENDPOINT).endpoint) for _ in range({channels})]
for _ in range(100):
    for transport in transports:
        transport.send(b"", 10)
    assert process.num_threads() > 1
    for transport in transports:
        transport.close()
    print(process.num_threads())
"""
    with GrpcSink() as sink:
        assert run_program(code, sink.url).stdout.split() == ["1"] * 100
    assert len(sink.requests) == 100 * channels


@pytest.mark.parametrize(("kind", "protocol"), [(Sink, "http/protobuf"), (Sink, "http/json"), (GrpcSink, "grpc")])
def test_our_threads_import_nothing(kind, protocol):
    """A child that needs a module which was being imported at the fork would wait for ever."""
    code = """
def note_import(event, arguments):
    if event == "import" and threading.current_thread().name.startswith("otel-bridge"):
        print(arguments[0])

sys.addaudithook(note_import)
provider = otel_bridge.configure(endpoint=ENDPOINT)
provider.get_tracer("any").start_span("work", attributes={"text": "password=" + "x" * 300}).end()
while not provider.force_flush():
    pass
"""
    with kind() as sink:
        if kind is Sink:
            sink.script(Reply(503), Reply(200, partial_success(1)))
        assert run_program(code, sink.url, OTEL_EXPORTER_OTLP_PROTOCOL=protocol).stdout == ""
        assert sink.requests


@EACH_WAY
def test_the_child_of_a_parent_that_ends_in_the_middle_of_a_request(kind, variables, tmp_path):
    code = f"""
provider = otel_bridge.configure(endpoint=ENDPOINT)
with otel_bridge.step("parent"):
    pass
while not os.path.exists({str(tmp_path / "asked")!r}):
    time.sleep(0.01)
if os.fork():
    os._exit(0)
with otel_bridge.step("daemon"):
    pass
print(provider.force_flush())
"""

    def hang_once(request):
        if len(sink.requests) == 1:
            (tmp_path / "asked").touch()
            return HANG
        return None

    with kind(hang_once) as sink:
        assert run_program(code, sink.url, **variables).stdout == "True\n"
    assert names(sink) == ["daemon", "parent"]


def test_the_parent_delivers_what_a_child_of_multiprocessing_leaves(sink):
    code = """
import multiprocessing
from otel_bridge.delivery.background import BackgroundSender
from otel_bridge.delivery.outbox import Outbox
from otel_bridge.settings.load import load_settings

def work():
    BackgroundSender.wake = lambda self: None  # The child ends before its own sender gets a turn.
    with otel_bridge.step("child"):
        pass

otel_bridge.configure(endpoint=ENDPOINT)
child = multiprocessing.get_context("fork").Process(target=work)
child.start()
child.join()
settings = load_settings(endpoint=ENDPOINT)
while Outbox(settings.state, settings.endpoint.name).has_waiting():
    time.sleep(0.05)
os._exit(0)
"""
    run_program(code, sink.url)
    assert names(sink) == ["child"]


def test_a_child_leaves_grpc_to_its_parent_if_its_fork_support_is_off():
    code = """
provider = otel_bridge.configure(endpoint=ENDPOINT)
if os.fork():
    assert os.wait()[1] == 0
else:
    import grpc
    grpc.insecure_channel = lambda *_: os._exit(1)
    with otel_bridge.step("child"):
        pass
"""
    with GrpcSink() as sink:
        run_program(code, sink.url, GRPC_ENABLE_FORK_SUPPORT="0")
    assert names(sink) == ["child"]


def test_a_child_without_spans_does_not_wait_for_those_of_its_parent(sink):
    code = """
otel_bridge.configure(endpoint=ENDPOINT)
with otel_bridge.step("parent"):
    pass
if os.fork():
    os.wait()
    os._exit(0)
"""
    sink.answer = lambda request: HANG
    assert run_program(code, sink.url).stderr == ""


def test_a_child_does_not_wait_for_the_locks_of_other_threads(sink):
    code = """
from otel_bridge.entities import Subscriber
otel_bridge.configure(endpoint=ENDPOINT)
calls = otel_bridge.Calls()
subscriber = Subscriber()
are_held = threading.Event()

def hold():
    with calls._lock.current, subscriber._lock.current, subscriber._emit_lock.current:
        are_held.set()
        time.sleep(600)

threading.Thread(target=hold, daemon=True).start()
are_held.wait()
if os.fork():
    os._exit(os.wait()[1])
calls.start("open", kind="step")
subscriber.feed({"id": "a", "type": "held.start", "timestamp": "2099-01-01T00:00:00Z"})
calls.close()
subscriber.close()
"""
    run_program(code, sink.url)
    assert names(sink) == ["held", "open"]


def test_a_flush_does_not_wait_for_the_spans_that_other_processes_go_on_adding(sink):
    with closing(outbox_for(sink.url)[0]) as sibling:

        def add_one_more(request):
            sibling.add(encoded([len(sink.requests)]))

        sink.answer = add_one_more
        sibling.add(encoded([0]))
        exporter = DurableSpanExporter(sink.url)
        assert exporter.force_flush()
        exporter.shutdown()
    assert balance_of(sink.url).delivered == len(sink.spans)


def test_a_flush_waits_for_its_turn_while_another_process_sends(sink):
    def answer_slowly(request):
        time.sleep(0.3)

    sink.answer = answer_slowly
    with closing(outbox_for(sink.url)[0]) as outbox:
        outbox.add(encoded([0]))
    first = DurableSpanExporter(sink.url)
    wait_for(lambda: sink.requests)
    second = DurableSpanExporter(sink.url)
    assert second.force_flush()
    first.shutdown()
    second.shutdown()


APPLICATION = """
import os, otel_bridge

otel_bridge.configure("shop")
with otel_bridge.step("load"):
    pass

def app(environ, start_response):
    with otel_bridge.step(environ["PATH_INFO"]):
        start_response("200 OK", [])
        return [str(os.getpid()).encode()]
"""


@pytest.mark.real
@BOTH
@pytest.mark.parametrize("flags", [[], ["--preload"], ["--preload", "--threads=4"]], ids=" ".join)
def test_under_gunicorn(kind, flags, project, monkeypatch):
    """Workers are replaced every ten requests, so that some are forked and some end while others send."""
    (project / "shop.py").write_text(APPLICATION)
    with kind() as sink, socket.create_server(("127.0.0.1", 0)) as listener:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", sink.url)
        port = listener.getsockname()[1]
        paths = [f"/{number}" for number in range(60)]

        def get(path):
            with urlopen(f"http://127.0.0.1:{port}{path}", timeout=60) as response:
                return response.read()

        # A threaded worker that is replaced drops the connections that it has accepted.
        replacing = [] if "--threads=4" in flags else ["--max-requests=10"]
        options = [f"--bind=fd://{listener.fileno()}", "--workers=3", "--log-level=warning", *replacing, *flags]
        command = [sys.executable, "-m", "gunicorn", *options, "shop:app"]
        with subprocess.Popen(command, pass_fds=[listener.fileno()], stderr=subprocess.PIPE, text=True) as server:
            try:
                with ThreadPoolExecutor(4) as pool:
                    workers = set(pool.map(get, paths))
                wait_for(lambda: set(paths) <= set(names(sink)), what="delivery while the server runs")
            finally:
                server.terminate()
                log = server.communicate(timeout=60)[1]

    assert server.returncode == 0
    assert "otel" not in log.lower()
    assert "wait on disk" not in log
    assert len(workers) > 3 or not replacing
    assert [name for name in names(sink) if name != "load"] == sorted(paths)
    assert names(sink).count("load") == 1 or "--preload" not in flags
