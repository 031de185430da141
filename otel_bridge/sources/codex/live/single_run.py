"""This traces Codex for `otel-bridge run`.

The hooks come through `-c`, together with the trust in exactly these hooks. The trust in all others stays as it is.
A Codex that does not get these arguments is known by the rollouts that it holds open.
"""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath

from otel_bridge.extension.runs import AddedArguments, FoundSession, RunHooks, RunSupport, SeenProcess, SessionFinder
from otel_bridge.install.hook_lines import our_hook
from otel_bridge.sources.codex.files.paths import thread_of_path
from otel_bridge.sources.codex.files.rollouts import header_of
from otel_bridge.sources.codex.live.hook_file import EVENTS, HOOK_STYLE
from otel_bridge.sources.codex.live.trust import hash_of, position_of

_FLAGS_AS_FILE = "/<session-flags>/config.toml"  # This is the place of such hooks in the keys of their trust.
# The user's own hooks on the command line would have the same keys, and so lose their trust to ours.
_USERS_HOOKS = ("hooks[.=]*", "-chooks[.=]*", "--config=hooks[.=]*")


class CodexRun(RunSupport):
    """Gives our hooks to Codex, and finds the sessions of a process that runs none."""

    def prepare(self, folder: Path, environment: Mapping[str, str]) -> RunHooks:
        hook = our_hook(folder, HOOK_STYLE)
        fields = ",".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in hook.items())
        words = []
        trust = []
        for event in EVENTS:
            words += ["-c", f"hooks.{event}=[{{hooks=[{{{fields}}}]}}]"]
            name = position_of(event, 0, 0).event
            trust.append(f'"{_FLAGS_AS_FILE}:{name}:0:0"={{trusted_hash="{hash_of(name, None, hook)}"}}')
        words += ["-c", f"hooks.state={{{','.join(trust)}}}"]
        return RunHooks(arguments=AddedArguments("codex", words, never_with=_USERS_HOOKS))

    def is_agent(self, program: PurePath) -> bool:
        # A release on GitHub has its platform in its name.
        return program.stem == "codex" or program.name.startswith(("codex-x86_64-", "codex-aarch64-"))

    def finder(self, process: SeenProcess) -> SessionFinder:
        return _Finder(process)


class _Finder(SessionFinder):
    def __init__(self, process: SeenProcess) -> None:
        self._process = process
        self._awaited: set[str] = set()  # These rollouts have no header yet.
        self._found: set[str] = set()

    def look(self) -> Iterator[FoundSession]:
        self._awaited.update(filter(thread_of_path, self._process.open_files))
        for path in sorted(self._awaited - self._found):
            header = header_of(path)
            if header is None:
                continue
            self._found.add(path)
            payload = {"hook_event_name": "SessionStart", "transcript_path": path, "cwd": header.cwd}
            if not header.parent_id:
                yield FoundSession(payload | {"session_id": header.thread_id})
            elif header.root_id:
                yield FoundSession(payload | {"session_id": header.root_id, "agent_id": header.thread_id})
