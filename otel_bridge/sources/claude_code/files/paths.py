"""Claude Code keeps its files at these paths. Nothing here opens a file.

projects/PROJECT/SESSION.jsonl                          the main transcript
projects/PROJECT/SESSION/subagents/agent-ID.jsonl       a subagent's transcript
projects/PROJECT/SESSION/subagents/agent-ID.meta.json   its type, and the call that started it
projects/PROJECT/SESSION/subagents/workflows/RUN/       the agents of a workflow, and its journal
projects/PROJECT/agent-ID.jsonl                         a subagent's transcript in version 2.0
"""

import os
import re
from pathlib import Path

SUBAGENTS = "subagents"
META_SUFFIX = ".meta.json"
SIDE_CALLS_FILE = "calls.jsonl.record"
UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
AGENT_FILE = re.compile(r"agent-([\w-]+)\.")

_UUID_LENGTH = 36
_SUBAGENT_PATH = re.compile(rf"(?<![^/\\])({UUID.pattern})[/\\]{SUBAGENTS}[/\\]agent-([\w-]+)\.jsonl$")
_WORKFLOW_FOLDER = re.compile(rf"{SUBAGENTS}[/\\]workflows[/\\]([^/\\]+)[/\\]")
# The journal has the results of a workflow's agents, and the session's own `workflows` folder has its scripts.
_WORKFLOW_STATE = re.compile(rf"(?:{_WORKFLOW_FOLDER.pattern}journal\.jsonl(?:\.gz)?|{UUID.pattern}[/\\]workflows)$")
_NO_LOGS = (META_SUFFIX, f"{META_SUFFIX}.gz", f"{os.sep}sessions-index.json", f"{os.sep}tool-results")


def configured_folders() -> list[Path]:
    """Return the folders that CLAUDE_CONFIG_DIR names. People with several accounts list them with commas."""
    value = os.environ.get("CLAUDE_CONFIG_DIR", "")
    names = [value] if os.path.isdir(value) else [name.strip() for name in value.split(",")]
    return [Path(os.path.expanduser(name)) for name in names if name]


def claude_folder() -> Path:
    """Return the folder of Claude Code's settings."""
    return next(iter(configured_folders()), Path.home() / ".claude")


def workflow_of(agent_path: str) -> str:
    """Return the id of the workflow run in whose folder a subagent's transcript lies, or an empty string."""
    match = _WORKFLOW_FOLDER.search(agent_path)
    return match[1] if match else ""


def without_extension(transcript: str) -> str:
    """Return the path of a transcript without `.jsonl` or `.jsonl.gz`."""
    return transcript.removesuffix(".gz").removesuffix(".jsonl")


def subagents_folder(transcript: str) -> str:
    """Return the folder with the subagents of a main transcript."""
    return os.path.join(without_extension(transcript), SUBAGENTS)


def subagent_by_path(path: str) -> re.Match[str] | None:
    """Match the usual path of a subagent's transcript. The groups are the session's id and the agent's."""
    start = max(path.rfind(SUBAGENTS) - _UUID_LENGTH - 1, 0)
    return _SUBAGENT_PATH.match(path, start)


def project_folder_of(path: str) -> str | None:
    """Return the project's folder, if the path is that of a transcript under the name that the CLI gave it."""
    session = path.partition(f"{os.sep}{SUBAGENTS}{os.sep}")[0]
    folder, _, name = session.rpartition(os.sep)
    if UUID.fullmatch(without_extension(name)) or AGENT_FILE.match(name):
        return folder
    return None


def is_no_log(path: str) -> bool:
    """Say whether this is one of the other things in a history: an index, long tool output, or the model's notes."""
    if path.endswith(_NO_LOGS) or ("workflows" in path and _WORKFLOW_STATE.search(path)):
        return True
    return path.endswith(f"{os.sep}memory") and _is_project_folder(os.path.dirname(os.path.abspath(path)))


def find_agent_files(transcript: str) -> list[str]:
    """List the files in the folder of a session's subagents, without the descriptions beside them."""
    found = []
    for folder, _, names in os.walk(subagents_folder(transcript)):
        for name in names:
            is_transcript = AGENT_FILE.match(name) or name.startswith(SIDE_CALLS_FILE)
            if is_transcript and not name.endswith(META_SUFFIX):
                found.append(os.path.join(folder, name))
    return found


def agent_files_beside(transcript: str) -> list[str]:
    """List the subagent files of all sessions of a project, which version 2.0 keeps beside the main files."""
    folder = os.path.dirname(transcript)
    names = [name for name in _names_in(folder) if AGENT_FILE.match(name) and ".jsonl" in name]
    return [os.path.join(folder, name) for name in sorted(names)]


def _is_project_folder(folder: str) -> bool:
    if os.path.basename(os.path.dirname(folder)) == "projects":
        return True
    return any(UUID.fullmatch(without_extension(name)) for name in _names_in(folder))


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder or ".")
    except OSError:
        return []
