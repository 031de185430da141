"""Over 100,000 spans go through every fault, and the outbox's counts must equal what the backend saw."""

import itertools
import json
import resource
import subprocess
import sys
import time
from collections import Counter

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otel_bridge.worker.status import is_running
from tests.delivery.making import balance_of, partial_success
from tests.support.live import Installed
from tests.support.running import COMMAND, cli_process, wait_for
from tests.support.sink import HANG, RESET, Reply, Sink
from tests.support.transcripts import Writer

pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]

PAGE = 16384
JUMPING_CLOCK = """
import time
def offset(): return (-2, 0, 2)[int(time.monotonic() * 3) % 3] * 86_400
time.time = lambda real=time.time: real() + offset()
time.time_ns = lambda real=time.time_ns: real() + offset() * 10**9
"""
FAULTS = {
    "hang": HANG,
    "reset": RESET,
    "stored, then reset": RESET,
    "429": Reply(429, headers={"retry-after": "1"}),
    "503": Reply(503),
    "500": Reply(500),
    "413": Reply(413),
    "401": Reply(401),
    "redirect": Reply(302, headers={"location": "/login"}),
    "web page": Reply(200, b"<html>Sign in</html>", {"content-type": "text/html"}),
    "partial success": Reply(200, partial_success(1)),
}


class Backend(Sink):
    """This backend keeps its own counts. A span's fate is the last word that the backend said about it."""

    def __init__(self, bad):
        super().__init__(self._judge)
        self.parse = ids_in
        self.fates = {}
        self.faults = iter(())
        self.met = Counter()
        self.taken = []  # the ids of each request that it stored
        self._bad = bad

    def _judge(self, request):
        ids = request.spans
        if bad := self._bad.intersection(ids):
            self.fates |= dict.fromkeys(bad, "refused")
            return Reply(400)
        fault = next(self.faults, None) if len(ids) > 1 else None  # a 413 for one span would be final
        self.met[fault] += 1
        if fault in (None, "partial success", "stored, then reset"):
            self.taken.append(ids)
        if fault in (None, "partial success"):
            rejected = 1 if fault else 0
            self.fates |= dict.fromkeys(ids, "delivered") | dict.fromkeys(ids[:rejected], "rejected")
        return FAULTS.get(fault)

    def requests_that_came_again(self):
        last = {span: index for index, ids in enumerate(self.taken) for span in ids}
        return sum(any(last[span] > index for span in ids) for index, ids in enumerate(self.taken))


def ids_in(body):
    resources = ExportTraceServiceRequest.FromString(body).resource_spans
    return [span.span_id.hex() for each in resources for scope in each.scope_spans for span in scope.spans]


def history(folder, sessions):
    """Write a history and return the ids of its spans, 2,100 a session."""
    for _ in range(sessions):
        writer = Writer(folder)
        for _ in range(50):
            writer.round(calls=20)
    return ids_of(folder)


def ids_of(folder):
    lines = cli_process("import", folder, "--output", "-").out.splitlines()
    scopes = (scope for line in lines for each in json.loads(line)["resourceSpans"] for scope in each["scopeSpans"])
    return [span["spanId"] for scope in scopes for span in scope["spans"]]


def wipe_batches(path):
    """Wipe the first page of the table of batches."""
    data = bytearray(path.read_bytes())
    data[2 * PAGE : 3 * PAGE] = bytes(PAGE)
    path.write_bytes(data)


def change_a_span(path):
    data = bytearray(path.read_bytes())
    data[data.rindex(b"execute_tool")] ^= 1
    path.write_bytes(data)


def test_the_sum_is_exact(tmp_path, home, monkeypatch, outbox_may_be_moved_aside):
    early, killed, shared, own = (tmp_path / name for name in ("early", "killed", "shared", "own"))
    expected = history(early, 6) + history(killed, 14)
    later = history(shared, 20) + history(own, 10)
    expected += later
    bad = set(later[1000::15_000])
    (tmp_path / "sitecustomize.py").write_text(JUMPING_CLOCK)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert subprocess.check_output([sys.executable, "-c", "import time; print(time.time.__name__)"]) == b"<lambda>\n"

    with Backend(bad) as backend:
        backend.stop()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.url)
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "3")

        # The disk fills up while the backend refuses connections.
        def small_disk():
            resource.setrlimit(resource.RLIMIT_FSIZE, (4_000_000, 4_000_000))  # room for a transaction or two

        full = cli_process("import", early, preexec_fn=small_disk)
        assert full.status == 1
        assert "cannot use the outbox" in full.err
        assert "Traceback" not in full.err
        assert 0 < balance_of(backend.url).waiting < 6 * 2100
        down = cli_process("import", early)
        assert down.status == 1
        assert "Nothing was lost" in down.err

        # The file is damaged, so the outbox starts anew and its spans are imported again.
        state = home / "bridge" / "state"
        wipe_batches(state / "outbox.db")
        replaced = cli_process("flush")
        assert replaced.status == 1
        assert "an unknown number of spans dropped" in replaced.err
        assert cli_process("import", early, "--again").status == 1

        # One byte is changed, which costs one batch.
        change_a_span(state / "outbox.db")
        backend.start()
        flushed = cli_process("flush")
        assert flushed.status == 1
        assert "spans dropped (damaged on disk)" in flushed.err

        # Each import is killed a little later after its first delivery.
        kills = 0
        for delay in (0, 0.05, 0.2):
            before = len(backend.taken)
            with subprocess.Popen([*COMMAND, "import", killed], stderr=subprocess.DEVNULL) as process:
                wait_for(lambda before=before: len(backend.taken) > before or process.poll() is not None, 120)
                time.sleep(delay)
                process.kill()
            if process.returncode == -9:
                kills += 1
            balance_of(backend.url)
        assert kills

        # Two imports that overlap, beside a worker, while the backend fails in every way.
        hooks = Installed(home)
        live = Writer(hooks.projects / "shop", start=None, fire=lambda each: hooks.fire(each, PYTHONPATH=str(tmp_path)))
        live.round()
        wait_for(lambda: is_running(hooks.state))
        backend.faults = itertools.cycle(each for fault in FAULTS for each in (fault, None, None))
        commands = [[*COMMAND, "import", *paths] for paths in ([shared, own], [killed, shared])]
        imports = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for command in commands]
        for _ in range(10):
            live.round(calls=2)
            balance_of(backend.url)
        assert not any("Traceback" in process.communicate()[1] for process in imports)
        wait_for(lambda: backend.met.keys() >= FAULTS.keys() or not live.round(calls=5), 300, "every fault")

        backend.faults = iter(())
        cli_process("import", early, killed, shared, own)
        cli_process("flush")
        expected += ids_of(live.path)
        wait_for(lambda: cli_process("flush") and balance_of(backend.url).added >= len(expected), 60, "the last round")
        balance = balance_of(backend.url)

    fates = Counter(backend.fates.get(span, "dropped") for span in expected)
    print(balance, dict(backend.met), f"{kills} kills, {backend.requests_that_came_again()} requests came again")
    assert balance.added == len(expected) == len(set(expected)) > 100_000
    assert backend.fates.keys() <= set(expected)
    assert balance.waiting == 0
    assert balance.refused == {"HTTP 400": len(bad)}
    assert fates == {
        "delivered": balance.delivered,
        "refused": len(bad),
        "rejected": balance.rejected["too old"],
        "dropped": sum(balance.dropped.values()),
    }
    assert 0 < fates["dropped"] < 1500  # one batch
    assert len(list(state.glob("outbox-damaged-*.db"))) == 1
    # Only a request whose answer was lost: in the network, or with a process that ended.
    assert backend.requests_that_came_again() <= backend.met["stored, then reset"] + kills + len(imports)
