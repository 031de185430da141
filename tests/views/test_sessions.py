"""`sessions` lists sessions with their figures, and says what each running one is doing."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import time
from datetime import datetime

import pytest
from inline_snapshot import snapshot
from rich.cells import cell_len

from tests.support.places import RECORDINGS, ROOT
from tests.support.running import COMMAND, cli, wait_for
from tests.support.transcripts import LONG_AGO, Writer

FIRST = "aaaaaaaa-0000-4000-8000-000000000000"
SECOND = "bbbbbbbb-0000-4000-8000-000000000000"


@pytest.fixture
def projects(home):
    return home / ".claude" / "projects"


def listed(*arguments):
    result = cli("sessions", "--json", *arguments)
    assert result.status == 0, result.err
    return json.loads(result.out)["sessions"]


def running(*arguments):
    (session,) = listed(*arguments)
    return session["running"]


def two_sessions(folder):
    first = Writer(folder, FIRST).round("Paint the fence").round("And the gate")
    second = Writer(folder, SECOND, start=first.now + 3600, cwd="/home/dev/garden")
    second.prompt("Ask me something")
    question = second.start_call("AskUserQuestion", question="Which?")
    second.now += 599
    second.end_call(question)
    second.stop()


def test_the_list_at_two_widths(tmp_path, monkeypatch):
    two_sessions(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    assert cli("sessions", tmp_path, "--zone", "UTC").out == snapshot("""\
active        session   agent        project  rounds    time   waited    cost
Jun 15  2025  bbbbbbbb  claude-code  garden        1  ~3.00s  ~10m00s  $0.001
  > Ask me something
Jun 15  2025  aaaaaaaa  claude-code  shop          2   8.00s           $0.002
  > Paint the fence
""")
    monkeypatch.setenv("COLUMNS", "160")
    assert cli("sessions", tmp_path, "--zone", "UTC").out == snapshot("""\
active        session   agent        project  rounds    time   waited    cost  first prompt
Jun 15  2025  bbbbbbbb  claude-code  garden        1  ~3.00s  ~10m00s  $0.001  Ask me something
Jun 15  2025  aaaaaaaa  claude-code  shop          2   8.00s           $0.002  Paint the fence
""")


def test_json(tmp_path):
    two_sessions(tmp_path)
    assert listed(tmp_path, "--zone", "UTC")[0] == snapshot(
        {
            "session": "bbbbbbbb-0000-4000-8000-000000000000",
            "agent": "claude-code",
            "project": "garden",
            "started": "2025-06-15T16:06:51.000+00:00",
            "last_active": "2025-06-15T16:16:54.000+00:00",
            "prompt": "Ask me something",
            "rounds": 1,
            "time_ms": 3000.0,
            "waiting_ms": 600000.0,
            "cost_usd": 0.0009,
            "lower_bounds": [],
            "estimates": ["time_ms", "waiting_ms"],
            "running": None,
        }
    )


@pytest.mark.parametrize("case", ["nested_subagent", "background_subagent", "fork_session", "auto_compact"])
def test_rounds_and_cost_are_those_of_the_report(case):
    folder = RECORDINGS / "claude-code" / case / "projects"
    totals = json.loads(cli("report", folder, "--json", "--by", "session").out)["totals"]
    expected = {row["session"]: (row["rounds"], pytest.approx(row["cost_usd"])) for row in totals}
    assert {each["session"]: (each["rounds"], each["cost_usd"]) for each in listed(folder)} == expected


def test_only_the_last_are_drawn_and_a_stuck_one_comes_first(tmp_path):
    stuck = Writer(tmp_path, start=time.time() - 7200)
    stuck.prompt("Stuck")
    stuck.start_call(command="make")
    for number in range(17):
        Writer(tmp_path, start=time.time() - 3600 + number * 10).round(f"Task {number}")

    drawn = cli("sessions", tmp_path).out
    assert re.findall(r"Stuck|Task \d+", drawn) == ["Stuck", *(f"Task {number}" for number in range(16, 2, -1))]
    assert re.search(r"running for (2h00m|1h59m): Bash  make", drawn)
    assert drawn.endswith("and 3 older sessions; --all lists them\n")
    assert len(listed(tmp_path)) == 18
    assert len(listed(tmp_path, "--last", "2")) == 2


def test_ids_that_begin_alike_are_listed_so_that_each_names_one_session(tmp_path):
    for digit in "12":
        session = Writer(tmp_path, start=LONG_AGO + int(digit) * 99).round()
        renamed = f"019a0000-7{digit}00-7000-8000-000000000000"
        (tmp_path / f"{renamed}.jsonl").write_text(session.path.read_text().replace(session.session, renamed))
        session.path.unlink()
    (short_id,) = re.findall(r"019a\S+", cli("sessions", tmp_path, "--last", "1").out)
    assert short_id == "019a0000-72"


def test_the_first_prompt_outlives_its_summary_while_the_file_exists(projects):
    session = Writer(projects / "shop", start=time.time() - 60 * 86_400).round("Paint the fence").round()
    assert [listed()[0]["prompt"] for _ in range(2)] == ["Paint the fence"] * 2
    session.path.unlink()
    assert [(each["prompt"], each["rounds"]) for each in listed()] == [(None, 2)]


def test_what_a_transcript_says_of_running_work(tmp_path):
    session = Writer(tmp_path, start=time.time() - 100)
    session.prompt()
    assert running(tmp_path)["state"] == "model"

    call = session.start_call("Read", file_path="/home/dev/shop/src/cart.py")
    now = running(tmp_path)
    assert (now["state"], now["name"], now["summary"]) == ("tool", "Read", "src/cart.py")
    assert now["elapsed_ms"] >= 97_000

    session.now += 50
    session.end_call(call)
    now = running(tmp_path)
    assert now["state"] == "model"
    assert datetime.fromisoformat(now["since"]).timestamp() == pytest.approx(session.now, abs=0.01)

    question = session.start_call("AskUserQuestion", question="Which?")
    assert running(tmp_path)["state"] == "input"

    session.end_call(question)
    session.stop()
    assert running(tmp_path) is None


def test_work_in_a_subagent_is_named_with_it(tmp_path):
    session = Writer(tmp_path, start=time.time() - 100)
    session.prompt()
    session.start_call("Agent", prompt="Search.", subagent_type="Explore")
    inside = {"agentId": "a1", "isSidechain": True}
    grep = {"type": "tool_use", "id": "grep", "name": "Grep", "input": {"pattern": "discount"}}
    session.row("user", message={"role": "user", "content": "Search."}, **inside)
    session.row("assistant", message={"id": "message", "model": "model", "content": [grep]}, **inside)
    now = running(tmp_path)
    assert (now["state"], now["name"], now["subagent"], now["others"]) == ("tool", "Grep", "Explore", 0)


def test_a_round_that_was_left_long_ago_is_not_running(tmp_path):
    session = Writer(tmp_path)
    session.prompt()
    session.start_call()
    assert running(tmp_path) is None


def test_live_tracing_tells_of_a_wait_for_permission_until_it_is_over(worker):
    session = worker.session()
    session.prompt()
    call = session.start_call(command="git push")
    worker.step()
    assert running()["state"] == "tool"

    session.hook("PermissionRequest", tool_name="Bash", tool_input=call["tool_input"])
    worker.step()
    journals = {path: path.read_bytes() for path in worker.state.glob("sessions/*")}
    assert re.search(r"waiting for permission for \d+s: Bash  git push", cli("sessions").out)
    assert "wait permission (running)" in cli("show").out
    assert {path: path.read_bytes() for path in worker.state.glob("sessions/*")} == journals

    session.row("call-started", toolUseId=call["tool_use_id"])
    assert running()["state"] == "tool"

    session.end_call(call)
    session.stop()
    worker.step(10)
    assert running() is None


def test_open_work_is_masked_as_its_project_says(worker):
    worker.installed.configure('[projects."/home/dev/shop"]\nmask = ["ORDER-[0-9]+"]')
    session = worker.session()
    session.prompt("Cancel ORDER-4711")
    session.start_call(command="cancel ORDER-4711")
    worker.step()
    drawn = cli("sessions").out + cli("show").out
    assert "Bash  cancel" in drawn
    assert "4711" not in drawn


def test_a_session_whose_process_has_gone_is_not_running_although_no_worker_has_seen_that(worker):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as agent:
        session = worker.session(pid=agent.pid)
        session.prompt()
        session.start_call()
        worker.step()
        worker.stop()
        assert running()["state"] == "tool"
        agent.kill()
    assert running() is None


@pytest.mark.parametrize("width", [20, 60, 80, 160])
def test_any_text_stays_text_within_the_width(tmp_path, monkeypatch, width):
    hostile = "\x1b[2J\u202e[bold]" + "広い" * 60
    session = Writer(tmp_path, start=time.time() - 10, cwd=f"/home/dev/{hostile}")
    session.prompt(hostile)
    session.start_call(hostile, command=hostile)
    monkeypatch.setenv("COLUMNS", str(width))
    drawn = cli("sessions", tmp_path).out
    assert not set("\x1b\u202e") & set(drawn)
    assert max(map(cell_len, drawn.splitlines())) == width


def test_watching_in_a_pipe_gives_a_line_for_each_change(tmp_path):
    folder = tmp_path / "history"
    session = Writer(folder, start=None)
    session.prompt()
    output = tmp_path / "output"

    def states():
        documents = map(json.loads, output.read_text().split("\n")[:-1])
        return [(document["sessions"][0]["running"] or {}).get("state") for document in documents]

    with output.open("w") as file:
        watcher = subprocess.Popen([*COMMAND, "sessions", folder, "--watch", "--json"], stdout=file)
    try:
        wait_for(lambda: states() == ["model"], timeout=60)
        session.start_call()
        wait_for(lambda: states() == ["model", "tool"], timeout=60)
        watcher.send_signal(signal.SIGINT)
        assert watcher.wait(60) == 0
    finally:
        watcher.kill()


def test_watching_on_a_terminal_counts_the_seconds_and_gives_the_screen_back(tmp_path):
    Writer(tmp_path, start=None).prompt()
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "80", "LINES": "10"}
    watcher = subprocess.Popen([*COMMAND, "sessions", tmp_path, "--watch"], stdout=terminal, env=environment)
    os.set_blocking(screen, False)
    shown = bytearray()
    try:
        with open(screen, "rb", buffering=0) as reader:

            def read():
                shown.extend(reader.read(65536) or b"")
                return bytes(shown)

            wait_for(lambda: len(set(re.findall(rb"waiting for the model for (\w+)", read()))) > 1, timeout=60)
            watcher.send_signal(signal.SIGINT)
            wait_for(lambda: b"\x1b[?1049l" in read(), timeout=60)
            assert watcher.wait(60) == 0
    finally:
        watcher.kill()
        os.close(terminal)


def test_a_pipe_cannot_be_watched():
    result = cli("sessions", "-", "--watch")
    assert result.status == 1
    assert "must be a file or a folder" in result.err


def test_an_unknown_id_is_an_error():
    result = cli("sessions", ROOT / "examples" / "recording", "--session", "ffff", "--json")
    assert (result.status, json.loads(result.out)["sessions"], result.err) == (1, [], "No session matches.\n")
