"""These tests run `serve` as a process, and post to it over HTTP."""

import json
import signal
import socket
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from otel_bridge.model.limits import MAX_BODY_BYTES
from tests.sources.claude_mpm.making import FOLDER, PythonHook, ShellHook
from tests.sources.claude_mpm.serving import Serve
from tests.support.running import cli, convert, wait_for
from tests.support.spans import assert_sound, by_id, one

RECORDING = FOLDER / "v5.9.10-pypi.posts.jsonl"
POSTS = [json.loads(line) for line in RECORDING.read_text().splitlines()]
ROUND = "invoke_agent claude-mpm"


def test_posts_give_the_spans_of_an_import_also_across_a_kill(tmp_path, sink):
    expected = by_id(convert(RECORDING, "--content", "full"))
    with Serve(tmp_path, sink.url, "--content", "full") as serve:
        serve.post(POSTS[:12])  # two Reads are open
    with Serve(tmp_path, sink.url, "--content", "full") as serve:
        serve.post(POSTS[12:])
        wait_for(lambda: by_id(sink.spans).keys() == expected.keys(), 60)
        assert "warning" not in serve.stop()
    assert by_id(sink.spans) == expected


def test_an_open_round_waits_for_the_next_serve_or_for_close(tmp_path, sink):
    with Serve(tmp_path, sink.url) as serve:
        serve.post(PythonHook().prompt().records)
        assert "1 still open" in serve.stop()
    assert sink.spans == []
    with Serve(tmp_path, sink.url, "--close") as serve:
        assert "still open" not in serve.stop()
    assert cli("flush", "--endpoint", sink.url).status == 0
    assert one(list(by_id(sink.spans).values()), ROUND).outcome == "unfinished"


def test_concurrent_sessions_while_the_backend_is_down(tmp_path, sink):
    sink.stop()
    sessions = [ShellHook(f"s{number}").prompt().call().call().stop().records for number in range(16)]
    with Serve(tmp_path, sink.url) as serve, ThreadPoolExecutor(8) as pool:
        list(pool.map(serve.post, sessions))
        assert "Nothing was lost: the outbox holds 48 spans" in serve.stop()
    sink.start()
    assert cli("flush", "--endpoint", sink.url).status == 0
    assert_sound(sink.spans)
    assert len(sink.spans) == 48


def test_what_is_refused_or_skipped_is_named_and_harms_nothing(tmp_path, sink, home):
    sender = PythonHook().prompt().stop()
    event = json.dumps(PythonHook("refused").prompt().records[0])
    with Serve(tmp_path, sink.url) as serve:
        for body, headers, status, reason in [
            ("", {}, 400, "not a JSON object"),
            (event[:-9], {}, 400, "not a JSON object"),
            ("[" * 100_000, {}, 400, "not a JSON object"),
            ('{"hello": 1}', {}, 400, "no claude-mpm hook event"),
            (event, {"Origin": "https://example.com"}, 403, "web page"),
            (event, {"Host": "example.com:8765"}, 403, "Host"),
            (event, {"Content-Type": "text/plain"}, 415, "application/json"),
            (event, {"Content-Encoding": "gzip"}, 415, "compressed"),
            ("", {"Content-Length": str(MAX_BODY_BYTES + 1)}, 413, "over 16 MB"),
            (iter([b" " * MAX_BODY_BYTES, b" "]), {}, 413, "over 16 MB"),
        ]:
            answer = serve.request(body, headers)
            assert answer[0] == status, reason
            assert reason in answer[1], reason
            assert reason in serve.said, reason
        assert serve.request(None, method="GET")[0] == 405
        assert serve.request(event, path="/")[0] == 404
        with socket.create_connection(("127.0.0.1", serve.port)) as cut_short:
            cut_short.sendall(b"POST /api/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{")
        sender.post("brand_new\x1b[2J")
        sender.post("notification")
        serve.post(sender.records)
        wait_for(lambda: sink.spans, 60)

        second = cli("serve", "--port", "0", "--endpoint", sink.url)
        assert second.status == 1
        assert "another `otel-bridge serve` is using" in second.err
        same_port = cli("serve", "--port", serve.port, "--endpoint", sink.url)
        assert same_port.status == 1
        assert "is in use. Choose another with --port" in same_port.err
        folder = home / "bridge" / "state" / "serve"
        assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (folder, *folder.iterdir())} == {0}
        said = serve.stop()
    assert [span["session.id"] for span in sink.spans] == ["session-1"]
    assert said.count("not a JSON object") == said.count("unknown type") == 1
    assert r"unknown type brand_new\x1b[2J" in said
    assert "a post was cut short" in said
    assert "Traceback" not in said
    assert "still open" not in said


def test_a_sender_that_gave_up_waiting_loses_nothing(tmp_path, sink):
    """Hooks wait two seconds at most."""
    with Serve(tmp_path, sink.url) as serve:
        serve.process.send_signal(signal.SIGSTOP)
        for session in ("s1", "s2", "s3"):
            body = json.dumps(PythonHook(session).prompt("x" * 20_000).stop().records[0])
            with socket.create_connection(("127.0.0.1", serve.port)) as sender:
                head = f"POST /api/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
                sender.sendall(f"{head}{body}".encode())
        serve.process.send_signal(signal.SIGCONT)
        serve.post(PythonHook("s4").prompt().records)
        assert "4 still open" in serve.stop()


def test_a_full_journal_refuses_the_post(tmp_path, sink, monkeypatch):
    monkeypatch.setenv("OTELBRIDGE_MAX_DISK_MB", "1")
    with Serve(tmp_path, sink.url, "--content", "full") as serve:
        status, reason = serve.request(json.dumps(PythonHook().prompt("x" * 2**20).records[0]))
        assert status == 503
        assert "at its cap of 1 MB (max_disk_mb)" in reason
        serve.post(PythonHook().prompt().stop().records)
        wait_for(lambda: sink.spans, 60)


@pytest.mark.parametrize("port", ["-1", "70000"])
def test_no_such_port(port, sink):
    result = cli("serve", f"--port={port}", "--endpoint", sink.url)
    assert result.status == 1
    assert f"there is no port {port}" in result.err
