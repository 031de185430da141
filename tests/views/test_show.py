"""These tests check how `show` draws a waterfall, and which rounds it chooses."""

import os
import pty
import re
import subprocess
import time

import pytest
from inline_snapshot import snapshot
from rich.cells import cell_len

from benchmarks.history import make_history
from otel_bridge.reading import history
from otel_bridge.sources.claude_code.files import ends
from tests.support.places import ROOT
from tests.support.running import COMMAND, cli, convert
from tests.support.spans import named
from tests.support.transcripts import Writer

RECORDING = ROOT / "examples" / "recording"


def prompts(*arguments):
    return re.findall(r"^> (.*)", cli("show", *arguments).out, re.MULTILINE)


def on_a_terminal(*arguments, **variables):
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "60"} | variables
    subprocess.run([*COMMAND, "show", *arguments], stdout=terminal, env=environment, check=True)
    shown = os.read(screen, 65536).decode()
    os.close(screen)
    os.close(terminal)
    return shown


def test_waterfall(monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    assert cli("show", RECORDING, "--zone", "UTC").out == snapshot("""\
2026-12-25 08:30:44 · project · round 1 · session 9e43597f
> The checkout test fails. Fix it.
trace 381a7e9e0789a9f8686af8a46410523b · 11 model calls · 9 tool calls · 1 failed
                                                                            time     in  out    cost
agent claude-code                                ████████████████████████  12.4s   133k  616  $0.090
├─ chat claude-sonnet-4-6                        ██                        1.12s  12.1k   51  $0.012
├─ Bash  python3 test_cart.py                      ███                     1.30s
│     ✗ tool_error: Exit code 1 FAILED test_discount: 40 != 45
├─ chat claude-sonnet-4-6                             ███                  1.36s  12.1k   52  $0.012
├─ Agent  Find the discount code                         █████             2.64s
│  └─ agent Explore  Find the discount code              █████             2.61s  36.3k  165  $0.012
│     ├─ chat claude-haiku-4-5                           █                 618ms  12.1k   53  $0.004
│     ├─ Bash  grep -rn discount .                        ▏                 53ms
│     ├─ chat claude-haiku-4-5                            ██               722ms  12.1k   55  $0.004
│     ├─ Read  cart.py                                      ▏               28ms
│     └─ chat claude-haiku-4-5                              ██             982ms  12.1k   57  $0.004
├─ Agent  Read the pricing rules                         ███               1.77s
│  └─ agent Explore  Read the pricing rules              ███               1.71s  24.2k  110  $0.008
│     ├─ chat claude-haiku-4-5                           █                 823ms  12.1k   54  $0.004
│     ├─ Read  PRICING.md                                 █                 41ms
│     └─ chat claude-haiku-4-5                             █               683ms  12.1k   56  $0.004
├─ chat claude-sonnet-4-6                                     ██           924ms  12.1k   58  $0.012
├─ Read  cart.py                                                ▏           18ms
├─ chat claude-sonnet-4-6                                       ███        1.72s  12.1k   59  $0.012
├─ Edit  cart.py                                                   ▏        30ms
├─ chat claude-sonnet-4-6                                          ██      725ms  12.1k   60  $0.012
├─ Bash  python3 test_cart.py                                        ██    1.15s
├─ chat claude-sonnet-4-6                                              ██  982ms  12.1k   61  $0.012
└─ hook log_hook.py  /usr/bin/python3 -IS ~/rig…                        █   18ms
""")


@pytest.mark.parametrize("width", [10, 30, 50, 80, 200])
def test_no_line_is_wider_than_the_terminal(tmp_path, monkeypatch, width):
    session = Writer(tmp_path)
    session.prompt("広い" * 200)
    session.call(command="😀 " * 200, result="no " * 200, failed=True)
    monkeypatch.setenv("COLUMNS", str(width))
    assert max(map(cell_len, cli("show", tmp_path).out.splitlines())) == width


def test_colour_is_for_terminals_that_want_it(tmp_path):
    Writer(tmp_path).round()
    assert "\x1b[" in on_a_terminal(tmp_path)
    assert "\x1b" not in on_a_terminal(tmp_path, NO_COLOR="1")
    assert "\x1b" not in cli("show", tmp_path).out


def test_ascii_draws_nothing_else():
    assert cli("show", RECORDING, "--ascii").out.isascii()


def test_control_characters_and_markup_stay_text(tmp_path):
    hostile = "\x1b]0;x\x07\x9b2J\u202e[bold]:smile:"
    session = Writer(tmp_path)
    session.prompt(hostile)
    session.call(hostile, command=hostile, result=hostile, failed=True)
    session.row(hostile)
    result = cli("show", tmp_path)
    assert not set("\x1b\x07\x9b\u202e") & set(result.out + result.err)
    assert r"> \x1b]0;x\x07\x9b2J\u202e[bold]:smile:" in result.out


def test_selection(tmp_path):
    first = Writer(tmp_path).round("a").round("b")
    second = Writer(tmp_path, start=first.now).round("c")
    second.prompt("d")
    call = second.call(failed=True)
    second.stop()
    second.round("e")
    trace = named(convert(tmp_path), "invoke_agent claude-code")[1].trace
    assert prompts(tmp_path) == ["c", "d", "e"]
    assert prompts(tmp_path, "--last", "1") == ["e"]
    assert prompts(tmp_path, "--all") == ["a", "b", "c", "d", "e"]
    assert prompts(tmp_path, "--session", first.session[:8]) == ["a", "b"]
    assert prompts(tmp_path, "--trace", trace[:10]) == ["b"]
    assert prompts(tmp_path, "--call", call["tool_use_id"]) == ["d"]
    span_id = next(span.id for span in convert(tmp_path) if span.get("gen_ai.tool.call.id") == call["tool_use_id"])
    assert prompts(tmp_path, "--call", span_id[:8]) == ["d"]
    assert cli("show", tmp_path, "--call", span_id[:2]).status == 1
    assert prompts(tmp_path, "--failed") == ["d"]
    assert cli("show", tmp_path, "--trace", "ffffffffff") == (1, "", "No round matches.\n")


def test_without_a_history_it_names_the_agents_in_a_sentence():
    assert "there is no Claude Code, Codex, OpenCode or Gemini CLI history" in cli("show").err


def test_a_round_that_still_runs_is_no_failure(tmp_path):
    session = Writer(tmp_path, start=time.time() - 10)
    session.prompt()
    session.start_call()
    shown = cli("show", tmp_path).out
    assert "Bash (running)" in shown and "failed" not in shown


@pytest.mark.parametrize("session_megabytes", [0.1, 3])
def test_reading_only_the_end_of_a_large_history_draws_the_same(tmp_path, monkeypatch, session_megabytes):
    def drawn():
        return re.sub(r" · round \d+", "", cli("show", tmp_path).out)  # a tail cannot know its rounds' numbers

    make_history(tmp_path, 3, session_megabytes)
    whole = drawn()
    monkeypatch.setattr(history, "_SMALL", 1000)
    monkeypatch.setattr(ends, "_FIRST_END_BYTES", 50_000)
    assert drawn() == whole != ""
