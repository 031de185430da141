"""Codex's own words at the start of an output tell how the call ended. The same words further on are the tool's."""

import pytest

from otel_bridge.sources.codex.assembly.outputs import read_output

EXITED = "Chunk ID: 1f\nWall time: 0.5 seconds\nProcess exited with code {}\nOriginal token count: 3\nOutput:\n{}"


@pytest.mark.parametrize(
    ("output", "outcome", "error_type"),
    [
        (EXITED.format(0, "Process exited with code 1"), "ok", ""),
        (EXITED.format(0, "aborted by user"), "ok", ""),
        (EXITED.format(137, ""), "error", "killed"),
        ("Command: /bin/zsh -lc 'a\nOutput:\nb'\n" + EXITED.format(1, ""), "error", "tool_error"),
        ("Exit code: 124\nWall time: 10 seconds\nTotal output lines: 9\nOutput:\ntimed out", "error", "tool_error"),
        ("Chunk ID: 1f\nWall time: 1.0 seconds\nProcess running with session ID 7\nOutput:\n", "ok", ""),
        ('{"output":"","metadata":{"exit_code":1}}', "error", "tool_error"),
        ('{"output":"of an MCP tool"}', "ok", ""),
        ([{"text": "Script failed\nWall time 0.0 seconds\nOutput:\n"}, {"text": "Error"}], "error", "tool_error"),
        ("aborted by user after 2.5s", "interrupted", "interrupted"),
        ("aborted transactions: 0", "ok", ""),
        ("patch rejected by user", "denied", "rejected"),
        ('exec_command failed: CreateProcess { message: "Rejected(\\"policy\\")" }', "denied", "permission_denied"),
        ("write_stdin failed: Unknown process id 7", "error", "tool_error"),
        (None, "ok", ""),
    ],
)
def test_outcome(output, outcome, error_type):
    status = read_output(output).status
    assert (status.outcome, status.error_type) == (outcome, error_type)
