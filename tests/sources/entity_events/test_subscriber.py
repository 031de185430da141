"""These tests feed the live subscriber with what the real framework emitted."""

import asyncio
import json
import stat
import time
from types import SimpleNamespace

import pytest

import otel_bridge
from otel_bridge.entities import Subscriber, subscribe
from otel_bridge.model.errors import BridgeError
from otel_bridge.sources.entity_events.api import subscriber as entity_subscriber
from otel_bridge.sources.entity_events.assembly.events import UnusableEntityEvent
from tests.sources.entity_events.cases import CASES, Registries, entity, event, events, recorded, registries
from tests.support.event_logs import write_lines
from tests.support.running import cli, convert, wait_for
from tests.support.spans import assert_sound, by_id, one, tree

PARCEL = "11111111-0000-4000-8000-000000000000"
RECEIPT = "22222222-0000-4000-8000-000000000000"
KEY = "sk-ant-" + "planted1" * 3
PASSWORD = "correct-horse"


class Bus:
    """This bus delivers as the framework's does: events of async operations by one task, and others by a task each."""

    def __init__(self):
        self.handlers = []
        self._queue = asyncio.Queue()
        self._task = asyncio.create_task(self._serve())

    def subscribe(self, handler, pattern):
        self.handlers.append(handler)
        return handler

    def unsubscribe(self, subscription):
        self.handlers.remove(subscription)

    def emit(self, fields):
        if fields.get("process_name") in ("execute_function", "function_execution"):
            self._queue.put_nowait(SimpleNamespace(**fields))
        else:
            self._last = asyncio.create_task(self._deliver(SimpleNamespace(**fields)))

    async def _serve(self):
        while True:
            await self._deliver(await self._queue.get())

    async def _deliver(self, given):
        for handler in self.handlers:
            await handler(given)


def call(arguments, **end):
    return [
        event("a", "agent.tool_call.start", 0, function_name="f", raw_parameters=arguments),
        event("b", "agent.tool_call.completed", 5, function_name="f", duration_ms=5, **end),
    ]


def feed(records, **options):
    with Subscriber(**options) as subscriber:
        for record in records:
            subscriber.feed(record)


def comparable(spans):
    """Describe each span without its ids, which the provider chooses for live spans."""
    event_ids = {span.id: span["otel_bridge.event.id"] for span in spans}
    described = {}
    for span in spans:
        parent = event_ids[span.parent] if span.parent else None
        facts = (span.name, span.start, span.end, span.failed, span.message, span.attributes, parent)
        described[event_ids[span.id]] = facts
    return described


@pytest.mark.parametrize("case", CASES)
def test_the_record_gives_the_spans_that_were_made_live(case, app, tmp_path):
    otel_bridge.configure(content="full")
    path = recorded(case, tmp_path)
    assert_sound(app.spans)
    assert comparable(app.spans) == comparable(convert(path, "--content", "full")) != {}


def test_concurrent_calls_go_under_the_round_that_made_them(app):
    async def work(bus, name, case):
        with otel_bridge.agent_round(name):
            for fields in events(case):
                bus.emit(fields)
                await asyncio.sleep(0)

    async def main():
        with app.tracer.start_as_current_span("start-up"):
            bus = Bus()
        async with subscribe(bus):
            await asyncio.gather(work(bus, "a", "p3_direct_entity"), work(bus, "b", "p8_same_type_new"))
            for fields in events("fail_unknown_entity"):  # these come by the queue alone, which knows no caller
                bus.emit(fields)
        assert bus.handlers == []

    asyncio.run(main())
    spans = by_id(app.spans)
    tools = [span for span in spans.values() if span.kind == "tool"]
    span_names = {span_id: span.name for span_id, span in spans.items()}
    assert {(span.name, span_names.get(span.parent, "")) for span in tools} == {
        ("execute_tool inspect_parcel", "invoke_agent a"),
        ("execute_tool copy_parcel", "invoke_agent b"),
        ("execute_tool inspect_parcel", ""),
    }


def test_a_fed_call_goes_under_the_current_span(app):
    with app.tracer.start_as_current_span("request"):
        feed(call({}))
    assert tree(app.spans) == "request\n  execute_tool f\n"


def test_spans_go_out_while_the_program_runs_and_a_silent_call_is_given_up(app, monkeypatch):
    monkeypatch.setattr(entity_subscriber, "_TICK_SECONDS", 0.01)
    with Subscriber(max_age=0.05) as subscriber:
        subscriber.feed(call({})[0] | {"timestamp": time.time()})
        (span,) = wait_for(lambda: app.spans)
    assert span.outcome == "unfinished"


def test_a_link_names_the_span_that_the_provider_made(app):
    later = [
        event("c", "agent.tool_call.start", 10, lineage_id="M", function_name="g", raw_parameters={"x": f"@{RECEIPT}"})
    ]
    feed([*call({}, entity_id=RECEIPT), *later], max_age=float("inf"))
    producer = one(app.spans, "execute_tool f")
    assert [link[:2] for link in one(app.spans, "execute_tool g").links] == [(producer.trace, producer.id)]


@pytest.mark.parametrize(
    ("case", "error_type", "message"),
    [
        ("fail_function_raises", "error", "scale offline for PX-1"),
        ("extra_registry_only_raises_objects", "error", "scale offline for PX-1"),
        ("fail_unknown_entity", "unresolved_address", "parcel: no such entity is registered"),
        ("fail_unknown_field", "unresolved_address", "origin: Route has no field nope"),
        ("fail_unknown_function", "unknown_function", "no function no_such_function is registered"),
    ],
)
def test_the_error_comes_from_the_registries(case, error_type, message, app):
    otel_bridge.configure(content="summary")
    feed(events(case), **registries(case))
    (top,) = (span for span in app.spans if not span.parent)
    assert (top.outcome, top["error.type"], top.message) == ("error", error_type, message)


@pytest.mark.parametrize(
    ("path", "found"),
    [
        ("stamps.0", {"value": "paid"}),
        ("tags.a-b", {"value": None}),
        ("stamps.1", {"problem": "list has no index 1"}),
        ("tags.c", {"problem": "dict has no key c"}),
        ("stamps.0.upper", {}),
    ],
)
def test_addresses_into_containers(path, found, app):
    otel_bridge.configure(content="full")
    held = Registries([entity("Parcel", PARCEL, "P", stamps=["paid"], tags={"a-b": None})])
    feed(call({"x": [f"@{PARCEL}.{path}"]}), entities=held)
    (resolution,) = json.loads(app.spans[0]["otel_bridge.function.inputs"])
    assert resolution["name"] == "x[0]"
    assert {key: resolution[key] for key in ("value", "problem") if key in resolution} == found


def test_a_broken_registry_or_event_costs_no_other_span(app, swallowed):
    feed([42, {"id": "no time"}, *call({"x": f"@{PARCEL}"})], functions=object(), entities=object())
    assert tree(app.spans) == "execute_tool f\n"
    assert [type(each) for each in swallowed] == [TypeError, UnusableEntityEvent, AttributeError]
    swallowed.clear()


def test_the_record_is_private_and_is_appended_to(tmp_path):
    path = tmp_path / "log.jsonl"
    for record in call({}):
        feed([record], record=path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert tree(convert(path)) == "execute_tool f\n"


def test_a_record_that_cannot_be_opened_is_refused_at_once(tmp_path):
    with pytest.raises(BridgeError, match=r"cannot record entity events in .*absent"):
        Subscriber(record=tmp_path / "absent" / "log.jsonl")


@pytest.mark.parametrize("level", ["none", "summary", "full"])
def test_secrets_reach_no_output(level, app, tmp_path):
    otel_bridge.configure(content=level)
    fields = {"password": PASSWORD, "note": f"https://me:{PASSWORD}@example.com/?key={KEY}", "label": "PX-1"}
    both = Registries(
        [entity("Parcel", PARCEL, "P", **fields), entity("Receipt", RECEIPT, "R", **fields)],
        {"f": f"(x: str = '{PASSWORD}')"},
    )
    arguments = {"x": f"@{PARCEL}.password", "y": f"@{PARCEL}.note", "api_key": PASSWORD, "run": f"login {KEY}"}
    failure = event("c", "agent.tool_call.failed", 9, lineage_id="M", function_name=KEY, error=f"bad {KEY}")
    records = [*call(arguments, entity_id=RECEIPT), failure]
    feed(records, functions=both, entities=both, record=tmp_path / "rich.jsonl")
    outputs = [repr(app.spans), (tmp_path / "rich.jsonl").read_text()]
    for path in (tmp_path / "rich.jsonl", write_lines(tmp_path / "bare.jsonl", records)):
        outputs += [repr(convert(path, "--content", level)), repr(cli("show", "--detail", path))]
    assert ("PX-1" in outputs[0], "PX-1" in outputs[3]) == (level == "full", True)
    assert [text for text in outputs if KEY in text or PASSWORD in text] == []
