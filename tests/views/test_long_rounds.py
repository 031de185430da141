"""`show` keeps what matters in a long round, and says where its time went."""

import json
import re
import time

import pytest
from inline_snapshot import snapshot

from otel_bridge.views.paths import PathShortener
from tests.support.places import ROOT
from tests.support.running import cli, convert
from tests.support.transcripts import Writer


@pytest.fixture(autouse=True)
def narrow_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def read_files(session, count):
    return [session.call("Read", file_path=f"/home/dev/shop/{session.now}.py") for _ in range(count)]


def take(session, seconds, *arguments, **options):
    call = session.start_call(*arguments, **options)
    session.now += seconds - 1
    session.end_call(call)


def tree_of(*arguments):
    return re.split(r".* time .*\n", cli("show", *arguments).out, maxsplit=1)[1]


def test_a_long_round_is_folded_to_what_matters(tmp_path):
    session = Writer(tmp_path)
    session.prompt()
    session.respond({"type": "text", "text": "Hm."}, stop="tool_use", cache_creation_input_tokens=50_000)
    take(session, 900, "Edit", file_path="/home/dev/shop/src/shop/checkout/payments/providers/cards.py")
    session.respond({"type": "text", "text": "Hm."}, stop="tool_use", cache_creation_input_tokens=50_000)
    read_files(session, 40)
    take(session, 180, command="cd /home/dev/shop && git commit")
    read_files(session, 40)
    session.call(command="pytest", result="1 failed in /home/dev/shop/test_cart.py", failed=True)
    read_files(session, 40)
    session.stop()
    assert tree_of(tmp_path) == snapshot("""\
agent claude-code                            ░░░░░░███  ~7m08s  ~15m00s   $0.432
├─ chat claude-sonnet-4-5                    ▏          ~1.00s            $0.188
├─ chat claude-sonnet-4-5                    ▏          ~1.00s           <$0.001
├─ Edit  …eckout/payments/providers/cards.py ░░░░░░       ~0ms  ~15m00s
│  └─ wait permission                        ░░░░░░             ~15m00s
├─ chat claude-sonnet-4-5                          ▏    ~1.00s            $0.188
├─ ⋯ 41 chat, 40 Read                              █    ~1m21s            $0.018
├─ Bash  git commit                                 █   ~3m00s
├─ ⋯ 41 chat, 40 Read                                ▏  ~1m21s            $0.018
├─ Bash  pytest                                      ▏  ~1.00s
│     ✗ tool_error: 1 failed in test_cart.py
└─ ⋯ 41 chat, 40 Read                                █  ~1m21s            $0.018
243 of 251 spans are folded; --expand shows all
""")

    expanded = tree_of(tmp_path, "--expand")
    assert "⋯" not in expanded
    assert expanded.count("Read  ") == 120


def test_a_cache_break_is_marked_with_its_cost_and_cause(tmp_path):
    session = Writer(tmp_path)
    for _ in range(2):
        session.now += 3600
        session.prompt()
        session.respond({"type": "text", "text": "Done."}, cache_creation_input_tokens=50_000)
    first, second = cli("show", tmp_path).out.split("\n\n")
    assert "cache break" not in first
    assert "1 cache break" in second
    assert "! cache break: 50.0k tokens, $0.172 extra, after 1h00m idle" in second


def test_what_was_asked_for_is_never_folded_away(tmp_path):
    session = Writer(tmp_path)
    session.prompt()
    calls = []
    for number in range(30):
        calls += read_files(session, 2)
        session.call(command=f"make {number}", failed=True)
    session.stop()

    folded = tree_of(tmp_path)
    assert len(folded.splitlines()) <= 37
    assert folded.count("✗") + sum(map(int, re.findall(r"(\d+) failed", folded))) == 30
    assert tree_of(tmp_path, "--failed").count("✗") == 30
    assert "Read (selected)" in tree_of(tmp_path, "--call", calls[-1]["tool_use_id"])


def test_running_work_has_the_time_since_it_began(tmp_path):
    session = Writer(tmp_path, start=time.time() - 1800)
    session.prompt()
    read_files(session, 30)
    session.start_call(command="make")
    assert re.search(r"Bash \(running\)  make +█+ +~(28|29|3\d)m", tree_of(tmp_path))


@pytest.mark.parametrize(
    ("directory", "text", "expected"),
    [
        ("/home/dev/shop", "/home/dev/shop/src/shop/cart.py", "src/shop/cart.py"),
        ("/home/dev/shop", "/home/dev/shop-two/cart.py", "~/shop-two/cart.py"),
        ("/home/dev/shop", "/backup/home/dev/shop/cart.py", "/backup/home/dev/shop/cart.py"),
        ("/home/dev/shop", 'cd "/home/dev/shop" && ls /home/dev/shop/', "ls ."),
        ("/home/dev/shop", "cd /home/dev/shop/web && make", "cd web && make"),
        ("/srv/my shop (old)", "/srv/my shop (old)/cart.py", "cart.py"),
        ("C:/Users/dev/shop", r"c:\Users\dev\shop\src\cart.py", r"src\cart.py"),
        ("", "/home/dev/shop/cart.py", "/home/dev/shop/cart.py"),
    ],
)
def test_paths_are_relative_to_the_project(directory, text, expected):
    assert PathShortener(directory).shorten(text) == expected


def test_the_folder_of_the_project_is_not_exported(tmp_path):
    Writer(tmp_path).round()
    assert "/home/dev" not in cli("import", tmp_path, "--content", "full", "--output", "-").out


def test_json_has_every_span_as_it_is_exported():
    recording = ROOT / "examples" / "recording"
    (found,) = json.loads(cli("show", recording, "--json", "--zone", "UTC").out)["rounds"]
    exported = {span.id: (span.name, pytest.approx(span.ms)) for span in convert(recording)}
    assert {span["span_id"]: (span["name"], span["duration_ms"]) for span in found["spans"]} == exported

    failed = next(span for span in found.pop("spans") if span["error"])
    assert failed.pop("attributes")["gen_ai.tool.name"] == "Bash"
    assert found == snapshot(
        {
            "trace_id": "381a7e9e0789a9f8686af8a46410523b",
            "session": "9e43597f-edc4-44e2-88d9-91c86b8b9641",
            "agent": "claude-code",
            "project": "project",
            "started": "2026-12-25T08:30:44.243+00:00",
            "prompt": "The checkout test fails. Fix it.",
        }
    )
    assert failed == snapshot(
        {
            "span_id": "01bfecb11f390d72",
            "parent_span_id": "5e66d2152e3bd746",
            "name": "execute_tool Bash",
            "kind": "tool",
            "outcome": "error",
            "summary": "python3 test_cart.py",
            "error": "Exit code 1 FAILED test_discount: 40 != 45",
            "started": "2026-12-25T08:30:45.486+00:00",
            "duration_ms": 1304.419467,
            "waiting_ms": None,
            "input_tokens": None,
            "output_tokens": None,
            "cost_usd": None,
            "lower_bounds": [],
            "estimates": [],
        }
    )


def test_json_has_arguments_only_with_detail(tmp_path):
    Writer(tmp_path).round()
    assert "gen_ai.tool.call.arguments" not in cli("show", tmp_path, "--json").out
    assert "gen_ai.tool.call.arguments" in cli("show", tmp_path, "--json", "--detail").out


@pytest.mark.parametrize("command", ["show", "report", "sessions", "explain"])
def test_routine_warnings_take_one_line(home, command):
    folder = home / ".claude" / "projects" / "shop"
    session = Writer(folder).round()
    with session.path.open("a") as file:
        file.write("{broken\n" * 2)
    session.row("novelty")
    session.round()
    (folder / "empty.jsonl").touch()
    (folder / "other.jsonl").write_text('{"a": 1}\n')

    (line,) = cli(command).err.splitlines()
    assert line.replace(str(session.path), "FILE") == (
        "Skipped 2 damaged places (such as FILE:6), 1 file in no known format, 1 empty file, "
        "1 record of unknown type (novelty); `otel-bridge check` lists them."
    )
