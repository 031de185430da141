"""`explain` chooses its rounds, and draws them on one screen."""

import time

import pytest
from inline_snapshot import snapshot

from tests.support.running import cli, convert
from tests.views.explain.making import CachingSession, findings

SESSION = "c0ffee00-0000-4000-8000-000000000000"


def troubled_session(folder, **options):
    session = CachingSession(folder, session=SESSION, **options)
    session.prompt()
    session.run("git commit -m Fix", seconds=179)
    session.stop()
    session.now += 3600
    session.cached = 0
    session.prompt()
    session.run("cat big.log", "x" * 80_000)
    session.run("touch \x1b[2J")
    session.context = 20_000
    session.compact()
    session.stop()
    return session


def test_one_screen(tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert cli("explain", troubled_session(tmp_path).path).out == snapshot("""\
2 rounds of session c0ffee00 · claude-code · shop · 2025-06-15 15:06:41

Time 3m11s
  tools           ~3m02s  95% ███████████  git commit 3m00s, cat 1.00s, touch 1…
  model          ≥~6.00s   3% ▏
  other           ~3.00s   2% ▏

Cost $0.483
  new input      ~$0.455  94% ███████████
  cached input   ~$0.024   5% █
  output         ~$0.004   1% ▏
  claude-sonnet-4-5 $0.483

Context tokens over 5 model calls
  60.8k          ███
        ▅▅▅▅▅▅▅▅▅███
        ████████████▃▃▃
        ███████████████
              !     C
        C compaction   ! cache break

Findings, the costliest first (~ marks an estimate)
1. slow_call  ~3m00s  trace 0dcd5b6b span 1219c70345549910
   `git commit` took 3m00s. That may include a wait for permission, which only
   live tracing sees.
   → Make it faster, have the agent run less of it, or run it in the background.
2. cache_break  $0.139  trace e8729cf5 span e0b48501e73ec4e2
   A model call paid again for 40.4k tokens that had been cached, probably
   because the cache expired in a pause of 1h00m.
   → Answer within the cache's lifetime, or compact or start a new session
   before a long pause.
""")


@pytest.mark.parametrize("columns", [60, 80, 160])
def test_no_line_is_too_wide_and_ascii_is_ascii(tmp_path, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    drawn = cli("explain", troubled_session(tmp_path).path, "--ascii").out
    assert "git commit" in drawn
    assert drawn.isascii()
    assert "\x1b" not in drawn
    assert max(map(len, drawn.splitlines())) <= columns


def test_it_explains_the_latest_session_a_round_or_a_period(home):
    projects = home / ".claude" / "projects"
    older = troubled_session(projects / "shop", start=time.time() - 3 * 86_400)
    CachingSession(projects / "shop", start=time.time() - 86_400).round()
    assert findings() == []
    assert "No findings." in cli("explain").out

    assert {each["rule"] for each in findings("--since", "7d")} == {"slow_call", "cache_break"}
    assert findings("--session", SESSION[:6]) == findings(older.path)
    first_trace = convert(older.path)[0].trace
    assert [each["rule"] for each in findings("--trace", first_trace)] == ["slow_call"]
    assert cli("explain", "--session", "nothing").status == 1
