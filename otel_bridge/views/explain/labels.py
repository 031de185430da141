"""These functions name a call for a sentence, and name the group of calls that run the same thing."""

import re

from otel_bridge.model import names
from otel_bridge.model.span import Span
from otel_bridge.views.report.gathering import subject

# These programs say what they do only with their next word, or with the next two.
_WITH_SUBCOMMANDS = re.compile(
    r"git|gh|npm|pnpm|yarn|bun|npx|deno|cargo|go|make|mise|just|task|docker|kubectl|helm|terraform|uv|poetry|pip"
    r"|python3?|dotnet|mvn|gradlew?|bazel|swift|bundle|rake|composer|brew|apt"
)
_RUNNERS = frozenset({"run", "exec", "compose", "-m", "pr", "issue"})
# These only prepare for the real work of a command line, or shape its output.
_INCIDENTAL = frozenset({"cd", "export", "echo", "source", ".", "set", "true", "pwd", "mkdir", "git add", "git status"})
_PREFIXES = frozenset({"sudo", "time", "env", "nice", "nohup", "timeout", "command", "do", "then", "\\"})
_KEYWORDS = frozenset({"for", "while", "if", "else", "done", "fi"})
_SEPARATOR = re.compile(r"&&|\|\||;")
_QUOTED = re.compile(r"""\"[^"]*(?:"|$)|'[^']*(?:'|$)|\$\(.*""")
_PLAIN_WORD = re.compile(r"[A-Za-z][\w:.-]*|-m")
_OPTIONS_WITH_A_PATH = re.compile(r" (?:-C|--prefix|--directory) \S+")
_USUALLY_QUICK = re.compile(
    r"cat|cd|chmod|echo|grep|head|ln|ls|mkdir|pwd|sed|tail|touch|wc|which|WebFetch|gh (?:pr|issue) (?:view|list|diff)"
    r"|git (?:add|branch|diff|log|ls-files|ls-tree|rev-parse|reset|show|status)"
)
_LONGEST_QUOTE = 60
_MOST_PROGRAMS_NAMED = 3
_JOINER = " && "


def call_label(call: Span) -> str:
    """Name a tool call by its tool and the start of its summary, as in `Read src/app.py`."""
    tool = subject(call, names.TOOL_NAME)
    summary = str(call.attributes.get(names.SUMMARY) or call.attributes.get(names.EXECUTABLE, ""))
    if len(summary) > _LONGEST_QUOTE:
        is_path = " " not in summary
        summary = f"…{summary[-_LONGEST_QUOTE:]}" if is_path else f"{summary[:_LONGEST_QUOTE]}…"
    return f"{tool} `{summary}`" if summary else tool


def group_label(call: Span) -> str:
    """Name what a call runs, as in `git commit` or `pytest`. A call that is no command is named by its tool."""
    tool = subject(call, names.TOOL_NAME)
    executable = str(call.attributes.get(names.EXECUTABLE, ""))
    is_command = bool(executable) or tool.lower() in ("bash", "shell")
    if not is_command:
        return tool
    return what_it_runs(str(call.attributes.get(names.SUMMARY, ""))) or executable or tool


def what_it_runs(command: str) -> str:
    """Return `git commit` for `cd app && git add . && git commit -m fix`, or empty text if nothing can be told.

    A line with several real commands is named by all of them, since nothing says which one took the time.
    """
    programs = [_program_of(part) for part in _SEPARATOR.split(_QUOTED.sub(" ", command))]
    programs = [program for program in programs if program]
    significant = list(dict.fromkeys(program for program in programs if program not in _INCIDENTAL))
    if len(significant) > _MOST_PROGRAMS_NAMED:
        significant[_MOST_PROGRAMS_NAMED:] = ["…"]
    return _JOINER.join(significant or programs[:1])


def is_usually_quick(label: str) -> bool:
    """Say whether all that a group of calls runs is over in seconds, as a rule."""
    return all(map(_USUALLY_QUICK.fullmatch, label.split(_JOINER)))


def _program_of(simple_command: str) -> str:
    words = _OPTIONS_WITH_A_PATH.sub("", simple_command.partition("|")[0]).strip("( ").split()
    while words and ("=" in words[0] or words[0] in _PREFIXES or words[0][0].isdigit()):
        words.pop(0)
    if not words or words[0].startswith(("#", "-")) or words[0] in _KEYWORDS:
        return ""

    label = [words[0].rpartition("/")[2]]
    if _WITH_SUBCOMMANDS.fullmatch(label[0]):
        for word in words[1:3]:
            if not _PLAIN_WORD.fullmatch(word):
                break
            label.append(word)
            if word not in _RUNNERS:
                break
    return " ".join(label)
