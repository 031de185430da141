"""At the level `none`, a word that is cut from users' text leaves only if it is certainly a name."""

import pytest

from otel_bridge.privacy.commands import executable_of
from otel_bridge.privacy.content import ContentPolicy
from otel_bridge.privacy.level import Level
from otel_bridge.sources.claude_code.live.redaction import redact
from otel_bridge.sources.claude_common.tools import tool_attributes
from tests.support.running import convert
from tests.support.transcripts import Writer

PRIVATE_CALLS = [
    ("PowerShell", {"command": "'swordfish' | docker login -u me --password-stdin"}),
    ("PowerShell", {"command": '"a/swordfish" | ConvertTo-SecureString -AsPlainText'}),
    ("PowerShell", {"command": "1swordfish | Set-Clipboard"}),
    ("Bash", {"command": "'swordfish' | unlock"}),
    ("Bash", {"command": "PHRASE=${PHRASE:-correct swordfish staple} ./unlock"}),
    ("Bash", {"command": 'PHRASE="$(echo "correct swordfish staple")" ./unlock'}),
    ("Bash", {"command": "PHRASE=$'it\\'s swordfish again' ./unlock"}),
    ("Bash", {"command": "WORDS=(correct swordfish staple)"}),
    ("Bash", {"command": "export PHRASE=correct swordfish staple"}),
    ("Bash", {"command": "((swordfish + 1))"}),
    ("Bash", {"command": "https://example.com/swordfish"}),
    ("Bash", {"command": "Xswordfish2026"}),
    ("Skill", {"skill": "unlock\nswordfish"}),
    ("Skill", {"skill": "unlock swordfish"}),
    ("Skill", {"skill": "phrase=swordfish"}),
    ("mcp__vault__open", {"command": "swordfish"}),
]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("cd app && CI=1 .venv/bin/pytest -q", "pytest"),
        ('cd "my app"\nexport A=1 B="$HOME/x"; make', "make"),
        ("TOKEN=[masked] REV=$(git rev-parse HEAD) python3.11 x.py", "python3.11"),
        ('"${ROOT:-.}/my tools/Check2.sh" now', "Check2.sh"),
        ("(g++ a.cc)", "g++"),
        ("ls|wc", "ls"),
        ("for f in *; do wc $f; done", ""),
        (f"A={'x' * 4090} swordfish", ""),
    ],
    ids=lambda text: text[:30],
)
def test_the_executable_of_a_shell_command(command, name):
    assert executable_of(command) == name


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("Get-ChildItem -Recurse", "Get-ChildItem"),
        (r"cd C:\app; .\build.ps1", "build.ps1"),
        (r"& 'C:\Program Files\Git\git.exe' status", "git.exe"),
        ("$word = 'abc'", ""),
    ],
)
def test_the_executable_of_a_powershell_command(command, name):
    assert executable_of(command, is_powershell=True) == name


def test_no_other_word_reaches_a_span(tmp_path):
    session = Writer(tmp_path)
    session.prompt("<command-message>x</command-message><command-name>/unlock swordfish</command-name>")
    for tool, arguments in PRIVATE_CALLS:
        session.call(tool, **arguments)
    session.call(command="PHRASE=correct swordfish staple", result="Exit code 127", failed=True)
    session.stop()
    spans = convert(tmp_path)
    assert sum(span.name.startswith("execute_tool") for span in spans) == len(PRIVATE_CALLS) + 1
    assert "swordfish" not in repr(spans)


def journaled(tool, arguments):
    event = {"payload": {"tool_name": tool, "tool_input": arguments}}
    return redact(event, ContentPolicy(Level.NONE))["payload"]["tool_input"]


def test_no_other_word_reaches_the_journal():
    assert "swordfish" not in repr([journaled(tool, arguments) for tool, arguments in PRIVATE_CALLS])


@pytest.mark.parametrize(("tool", "command"), [("Bash", "bin/Check2.sh now"), ("PowerShell", "& 'bin/7z.exe' x")])
def test_the_journal_gives_the_same_name_as_the_transcript(tool, command):
    expected = tool_attributes(tool, {"command": command})
    assert "process.executable.name" in expected
    assert tool_attributes(tool, journaled(tool, {"command": command})) == expected
