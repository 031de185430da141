"""`serve` and `proxy` add to the archive, and a process that runs for long keeps it within its limits."""

import json
import time
from contextlib import closing

from otel_bridge.archive.sink import ArchiveSink, LiveArchive
from otel_bridge.model.span import Kind, Outcome, Span, Timing, base_attributes
from otel_bridge.pipeline.destination import Destination
from otel_bridge.settings.load import load_settings
from otel_bridge.sources.ag_ui.api.stream_tracer import RequestClock
from otel_bridge.sources.ag_ui.proxy.tracing import OutboxTracing
from tests.archive.looking import archived_spans
from tests.sources.ag_ui.making import finished, started, text, untimed
from tests.sources.claude_mpm.test_journal import ServerParts
from tests.support.places import RECORDINGS
from tests.support.running import cli
from tests.support.viewing import report_rows

DAY_NS = 86_400 * 10**9


def test_the_proxy(sink, archive):
    settings = load_settings(endpoint=sink.url)
    warnings = []
    with closing(Destination(settings)) as destination:
        with OutboxTracing(settings, destination, "", None, warnings.append) as tracing:
            tracer = tracing.make_tracer(RequestClock(), lambda: None, {})
            for event in untimed([started(), *text((1, "Hello")), finished(2)]):
                tracer.feed(event, tracer.clock.now_ns())
            tracer.close()
        assert destination.sender.drain(60)

    assert {span.span_id.hex() for span in archived_spans(archive)} == {span.id for span in sink.spans}
    assert (report_rows("totals")[0]["rounds"], warnings) == (1, [])
    assert "there is no Claude Code history" in cli("import", "--endpoint", sink.url).err


def test_serve(sink, archive, monkeypatch):
    monkeypatch.setenv("OTELBRIDGE_ARCHIVE_DAYS", "36500")
    recording = max((RECORDINGS / "mpm-events").rglob("*.jsonl"), key=lambda path: path.stat().st_size)
    with ServerParts(sink, archive.parent) as server:
        server.receive(map(json.loads, recording.read_text().splitlines())).step(hours_later=48)
    assert len(sink.spans) > 3
    assert {span.span_id.hex() for span in archived_spans(archive)} == {span.id for span in sink.spans}


def test_a_writer_tidies_once_an_hour(archive, monkeypatch):
    def write_round(name):
        now_ns = time.time_ns()
        attributes = base_attributes(Kind.ROUND, Outcome.OK, Timing.MEASURED)
        key = name.encode()
        writer.write([Span(key.ljust(16), key.ljust(8), b"", name, now_ns, now_ns, attributes, "shop")])
        return [span.name for span in archived_spans(archive)]

    settings = load_settings(archive_days=1)
    with closing(LiveArchive(settings.state, print)) as live:
        writer = ArchiveSink(settings, live, "")
        write_round("old")
        later_ns = time.time_ns() + 2 * DAY_NS
        monkeypatch.setattr(time, "time_ns", lambda: later_ns)
        assert write_round("new") == ["old", "new"]

        later = time.monotonic() + 3600
        monkeypatch.setattr(time, "monotonic", lambda: later)
        assert write_round("newer") == ["new", "newer"]
