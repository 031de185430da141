"""These tests check `show --detail`. The layouts of the nine patterns are in entity_events/test_layouts.py."""

import json
import re

import pytest
from google.protobuf.json_format import MessageToJson
from inline_snapshot import snapshot

from otel_bridge import configure, function
from otel_bridge.entities import Subscriber
from otel_bridge.instrument import configuration
from tests.sources.claude_mpm.making import PythonHook
from tests.sources.entity_events.cases import CASES, Registries, entity, event, log, recorded
from tests.support.application import Application
from tests.support.event_logs import write_lines
from tests.support.places import RECORDINGS
from tests.support.running import cli, convert
from tests.support.transcripts import Writer

CLAUDE = RECORDINGS / "claude-code"
PARCEL = "11111111-0000-4000-8000-000000000000"


def detail(*arguments):
    result = cli("show", "--detail", "--zone", "UTC", *arguments)
    assert result.status == 0, result.err
    return result.out


@pytest.fixture
def live(tmp_path, monkeypatch):
    monkeypatch.setattr(configuration, "_policy", None)
    return lambda case, *flags: detail(recorded(case, tmp_path), *flags)


def call_with(arguments, folder):
    records = [
        event("a", "agent.tool_call.start", 0, function_name="f", raw_parameters=arguments),
        event("b", "agent.tool_call.completed", 5, function_name="f", duration_ms=5),
    ]
    return write_lines(folder / "log.jsonl", records)


def test_a_bare_log_says_what_it_does_not_know():
    assert detail(log("p4_mixed"), log("fail_unknown_field")) == snapshot("""\
book_parcel · ok · call fd321286453f9172 · trace 9cab5517c2647b4e0d62e11eeb38a598
START: 2026-12-25T05:39:08.693Z
STRATEGY: pure_borrowing
RAW TOOL CALL:
   ├─ parcel: "@26bd0966-a329-4674-ab11-a44858049289"
   ├─ destination: "@efb96db8-00bd-4ac2-8677-5d84f5b9cf1b.destination"
   └─ km: "@efb96db8-00bd-4ac2-8677-5d84f5b9cf1b.km"
RESOLVING:
   parcel: "@26bd0966"
   → entity|26bd0966 [whole entity]
   destination: "@efb96db8.destination"
   → value not recorded [field of entity|efb96db8]
   km: "@efb96db8.km"
   → value not recorded [field of entity|efb96db8]
FUNCTION CALL: book_parcel(parcel=entity|26bd0966, destination=entity|efb96db8.destination, km=entity|efb96db8.km)
OUTPUT:
   └─ Booking#5b992ba6-9fa6-4423-8598-9f51a91da261 [CHANGE UNKNOWN]
[entity|26bd0966, entity|efb96db8] ---> [book_parcel|exec-15072577] ---> [Booking|5b992ba6]
PATTERN: an entity plus borrowed fields → unknown
END: 2026-12-25T05:39:08.712Z
RESOLUTION: ~4.9ms
EXECUTION: at most 3.7ms
TOTAL: 19.4ms

quote_route · error · call 818ee0493f144884 · trace f52df133a7e424391bd1e23f1ba15bf5
START: 2026-12-25T05:39:34.904Z
RAW TOOL CALL:
   ├─ origin: "@84f732d7-a06c-4043-a257-c363dbb6d26a.nope"
   └─ destination: "@84f732d7-a06c-4043-a257-c363dbb6d26a.destination"
RESOLVING:
   origin: "@84f732d7.nope"
   → value not recorded [field of entity|84f732d7]
   destination: "@84f732d7.destination"
   → value not recorded [field of entity|84f732d7]
ERROR:
   no message recorded
[entity|84f732d7] ---> [quote_route] ---> [ERROR]
PATTERN: fields borrowed from one entity
END: 2026-12-25T05:39:34.905Z
RESOLUTION: ~1.2ms
TOTAL: 1.2ms (failed)
""")


def test_ascii(live):
    assert live("p7_mutation_plus_new_objects", "--ascii") == snapshot("""\
stamp_with_receipt - ok - call d63a9ae15202d62b - trace 94e150def8b3b523696467d88b576bb7
START: 2026-12-25T05:39:20.822Z
SIGNATURE: stamp_with_receipt(parcel: Parcel) -> Tuple[Parcel, Receipt]
STRATEGY: single_entity_direct
RAW TOOL CALL: {"parcel": "<Parcel abab077f-6946-4ab4-a3d0-eae7e12b45ea>"}
RESOLVING:
   parcel: passed as an object
   -> Parcel|abab077f [whole entity]
FUNCTION CALL: stamp_with_receipt(parcel=Parcel|abab077f)
UNPACKED OUTPUTS:
   |- Parcel#81f3b97c-3b9d-42a4-ba5e-bc896bc0e5a7 [index: 0] [MUTATION - LINEAGE CONTINUED]
   |  |- label: "PX-1"
   |  |- weight_kg: 6.5
   |  |- stamps: ["paid"]
   |  `- siblings: 91fbb4f8
   `- Receipt#91fbb4f8-c4f1-4f91-98bb-5ed8b3cc2940 [index: 1] [CREATION - NEW LINEAGE]
      |- label: "PX-1"
      |- stamp: "paid"
      `- siblings: 81f3b97c
[Parcel|abab077f] ---> [stamp_with_receipt|exec-86e5a46a] ---> [Parcel|81f3b97c CONTINUED, Receipt|91fbb4f8 NEW]
PATTERN: one whole entity -> mutated plus new entities
END: 2026-12-25T05:39:20.852Z
RESOLUTION: ~2.2ms
EXECUTION: at most 3.7ms
UNPACKING: 23.2ms
TOTAL: 29.5ms
""")


def test_ascii_is_nothing_but_ascii(tmp_path):
    text = detail("--ascii", "--all", *map(log, CASES), call_with({"città": "東京" * 200}, tmp_path))
    assert text.isascii()
    assert "citt\\xe0" in text


def test_claude_code_calls():
    assert detail(CLAUDE / "permission_prompt") == snapshot("""\
claude-opus-5-6 · ok · call 427a09644549bc07 · trace 174667affe7cfc34a3fb39a136289ff0
START: 2026-12-25T05:50:55.857Z
TOKENS: 12,106 in (10,002 from the cache, 2,002 written to it), 52 out
COST: $0.013458 (genai-prices)
END: 2026-12-25T05:50:56.127Z
TOTAL: 270.0ms

Bash · ok · call toolu_ab35cbd3_002_1 · trace 174667affe7cfc34a3fb39a136289ff0
START: 2026-12-25T05:50:56.162Z
RAW TOOL CALL: {"command": "touch one.txt", "description": "Run a command"}
RESULT: "(Bash completed with no output)"
[command, description] ---> [Bash] ---> [1 line]
END: 2026-12-25T05:50:58.891Z
WAITING: 2.45s
EXECUTION: 75.0ms
TOTAL: 2.73s

claude-opus-5-6 · ok · call da2fec2803855eba · trace 174667affe7cfc34a3fb39a136289ff0
START: 2026-12-25T05:50:58.984Z
TOKENS: 12,109 in (10,003 from the cache, 2,003 written to it), 53 out
COST: $0.013488 (genai-prices)
END: 2026-12-25T05:50:59.261Z
TOTAL: 277.0ms

Bash · denied · call toolu_ab35cbd3_003_1 · trace 174667affe7cfc34a3fb39a136289ff0
START: 2026-12-25T05:50:59.313Z
RAW TOOL CALL: {"command": "touch two.txt", "description": "Run a command"}
ERROR: rejected
   The user doesn't want to proceed with this tool use. The tool use was rejected (eg. if it was a file edit, the new_string was NOT written to the file). STOP what you are doing and wait for the user to… (25 more characters)
[command, description] ---> [Bash] ---> [ERROR: rejected]
END: 2026-12-25T05:51:01.479Z
WAITING: 2.03s
TOTAL: 2.17s (failed)
""")  # noqa: E501


def test_ag_ui_calls(tmp_path):
    def at(ms, type, **fields):
        return {"type": type, "timestamp": 1_700_000_000_000 + ms} | fields

    run = {"threadId": "t", "runId": "r"}
    call = {"toolCallId": "call_1"}
    records = [
        at(0, "RUN_STARTED", **run),
        at(10, "TOOL_CALL_START", toolCallName="weather", **call),
        at(20, "TOOL_CALL_ARGS", delta='{"city": ', **call),
        at(30, "TOOL_CALL_ARGS", delta='"Porto"}', **call),
        at(40, "TOOL_CALL_END", **call),
        at(540, "TOOL_CALL_RESULT", messageId="m", content='{"high": 19}', **call),
        at(600, "RUN_FINISHED", **run),
    ]
    heading, _, block = detail(write_lines(tmp_path / "timed.jsonl", records)).partition("\n")
    assert heading.startswith("weather · ok · call call_1 · trace ")
    assert block == snapshot("""\
START: ~2023-11-14T22:13:20.040Z
RAW TOOL CALL: {"city": "Porto"}
RESULT: {"high": 19}
[city] ---> [weather] ---> [1 field]
END: ~2023-11-14T22:13:20.540Z
TOTAL: ~500.0ms
""")
    untimed = [{key: value for key, value in record.items() if key != "timestamp"} for record in records]
    assert detail(write_lines(tmp_path / "untimed.jsonl", untimed)).partition("\n")[2] == snapshot("""\
RAW TOOL CALL: {"city": "Porto"}
RESULT: {"high": 19}
[city] ---> [weather] ---> [1 field]
TOTAL: unknown
""")


def test_a_decorated_function(tmp_path, monkeypatch):
    @function
    def divide(a: int, b: int = 1) -> float:
        return a / b

    app = Application(monkeypatch)
    configure(content="full")
    with pytest.raises(ZeroDivisionError):
        divide(1, b=0)
    (tmp_path / "spans.json").write_text(MessageToJson(app.request))
    text = detail(tmp_path / "spans.json")
    assert text.splitlines()[2:7] == [
        "SIGNATURE: divide(a: int, b: int = ...) -> float",
        'ARGUMENTS: {"a": 1, "b": 0}',
        "ERROR: ZeroDivisionError",
        "   division by zero",
        "STACK TRACE:",
    ]
    assert "return a / b" in text
    assert "[a, b] ---> [divide] ---> [ERROR: ZeroDivisionError]" in text


def test_a_call_within_a_call_has_a_block_of_its_own():
    headings = [block.split(" · ")[0] for block in detail(log("concurrent_nested")).split("\n\n")]
    assert headings == snapshot(["inspect_both", "slow_inspect", "slow_inspect"])


def test_failed_shows_only_the_calls_that_failed():
    assert [line for line in detail(CLAUDE / "permission_prompt", "--failed").splitlines() if "--->" in line] == [
        "[command, description] ---> [Bash] ---> [ERROR: rejected]"
    ]


def test_call_takes_the_id_of_a_heading_or_of_the_execution():
    path = log("p3_direct_entity")
    spans = [span for span in convert(path) if span.kind in ("tool", "function")]
    assert [detail(path, "--call", span.id) for span in spans] == 2 * [detail(path)]
    assert f"call {spans[-1].id}" in detail(path)


def test_long_values_are_shortened_unless_the_call_is_named(tmp_path):
    arguments = {"line": "x" * 250, "text": "".join(f"line {n}\n" for n in range(30)), "items": list(range(100, 150))}
    path = call_with(arguments, tmp_path)
    brief = detail(path)
    whole = detail(path, "--call", convert(path)[0].id)
    assert [note in brief for note in ("(52 more characters)", "(20 more lines)", "(30 more)")] == 3 * [True]
    assert [part in whole for part in ("x" * 250, "line 29", "[49]: 149", "more")] == [True, True, True, False]


def test_addresses_inside_arguments_are_filled_in(tmp_path, monkeypatch):
    monkeypatch.setattr(configuration, "_policy", None)
    bare = call_with({"route": {"stops": [f"@{PARCEL}.city", "Ghent"]}, "fast": True}, tmp_path)
    with Subscriber(entities=Registries([entity("Parcel", PARCEL, "P", city="Porto")]), record=tmp_path / "r") as each:
        for line in bare.read_text().splitlines():
            each.feed(json.loads(line))
    assert 'FUNCTION CALL: f(route={"stops": ["Porto", "Ghent"]}, fast=true)\n' in detail(tmp_path / "r")


def test_users_text_cannot_steer_the_terminal_or_pass_for_a_section(tmp_path):
    text = detail(call_with({"a\x1b[2J\nERROR:": "one\x1b]0;x\x07\nTOTAL: 0ms\u202e\r[red]"}, tmp_path))
    assert not set(text) & set("\x1b\x07\r\u202e")
    assert [line for line in text.splitlines() if line.startswith(("ERROR", "TOTAL"))] == ["TOTAL: 5.0ms"]
    assert "[red]" in text


@pytest.mark.parametrize("case", ["p7_mutation_plus_new", "fail_unknown_field", "extra_registry_only_raises_objects"])
def test_an_exported_file_shows_the_same(case, live, tmp_path):
    shown = live(case)
    cli("import", tmp_path / f"{case}.jsonl", "--content", "full", "--output", tmp_path / "out.json")
    assert detail(tmp_path / "out.json") == shown


def test_a_round_without_calls_says_so(tmp_path):
    result = cli("show", "--detail", write_lines(tmp_path / "log.jsonl", [event("a", "tick", 0)]))
    assert (result.status, result.out) == (0, "")
    assert "No call of a tool, function or model in 1 round" in result.err


def test_a_model_call_has_its_cache_break_and_says_what_is_not_known(tmp_path):
    session = Writer(tmp_path)
    for _ in range(2):
        session.now += 3600
        session.prompt()
        session.respond({"type": "text", "text": "Done."}, cache_creation_input_tokens=50_000)
    session.prompt()
    usage = {"input_tokens": 7, "output_tokens": 1}
    session.row("assistant", message={"id": "last", "model": "home-made", "content": [], "usage": usage})

    assert re.findall(r"^(?:TOKENS|COST|CACHE).*", detail(tmp_path, "--last", "2"), re.MULTILINE) == snapshot(
        [
            "TOKENS: 50,100 in (50,000 written to the cache), 10 out",
            "COST: $0.187950 (genai-prices)",
            "CACHE BREAK: 50.0k tokens, $0.172 extra, after 1h00m idle",
            "TOKENS: 7 in, ≥1 out",
            "COST: unknown",
        ]
    )


def test_a_call_of_claude_mpm_is_found_by_the_correlation_id_of_its_start(tmp_path):
    """Of parallel calls, the Python hook gives the first end the id of the last start."""
    sender = PythonHook().prompt()
    calls = [sender.start("Read", file_path=name) for name in ("first.txt", "second.txt")]
    ids = [re.search(r'"correlation_id": "(.*?)"', json.dumps(record))[1] for record in sender.records[-2:]]
    for call in calls:
        sender.end(call)
    path = write_lines(tmp_path / "events.jsonl", sender.stop().records)

    for name, correlation_id in zip(("first.txt", "second.txt"), ids, strict=True):
        assert re.findall(r"selected\)  (\S+)", cli("show", path, "--call", correlation_id).out) == [name]
        assert f"correlation {correlation_id}" in detail(path, "--call", correlation_id)
