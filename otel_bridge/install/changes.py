"""This plans and makes the changes of `install` and `uninstall`.

All files are read and planned before any is written, so a file that cannot be used stops the command with nothing done.
"""

from dataclasses import dataclass, field
from hashlib import blake2b
from pathlib import Path

from otel_bridge.extension.live import FileEdit, HookCounts, Live
from otel_bridge.install.compatibility import events_to_leave_out
from otel_bridge.install.inventory import note_installed
from otel_bridge.model.errors import BridgeError
from otel_bridge.settings.text_files import write_atomically


@dataclass(frozen=True, slots=True)
class HookChange:
    """Describes what a command would do to one hook file of one agent."""

    live: Live
    path: Path
    before: HookCounts
    after: HookCounts
    edits: list[FileEdit]
    commands: list[list[str]]  # of our hooks, after the change
    why_left_out: str = ""  # a sentence about the events that get no hook
    dropped_events: list[str] = field(default_factory=list)  # those of them that had one


def plan_install(live: Live, path: Path, state: Path, *, wrap_existing: bool) -> HookChange:
    for conflict in live.conflicts([path]):
        if conflict.prevents_install:
            raise BridgeError(f"{conflict.message} Nothing was changed.")
    file = live.open_hook_file(path)
    before = file.count()
    left_out = events_to_leave_out(live, path)
    dropped = [event for event in file.events() if event in left_out.events]
    if live.is_shared(path):
        file.add(None, wrap_existing=wrap_existing and not live.why_no_shared_wrapping)
    else:
        file.add(state, wrap_existing=wrap_existing)
    file.leave_out(left_out.events)
    return HookChange(live, path, before, file.count(), file.edits(), file.commands(), left_out.reason, dropped)


def plan_uninstall(live: Live, path: Path) -> HookChange:
    file = live.open_hook_file(path)
    before = file.count()
    file.remove()
    return HookChange(live, path, before, file.count(), file.edits(), file.commands())


def apply_change(change: HookChange, state: Path) -> dict[Path, Path]:
    """Write the edits. Return, for each file that had content, the copy that keeps it as it was."""
    backups = {}
    for path, content in change.edits:
        try:
            if path.exists() and (old_content := path.read_bytes()):
                backups[path] = _backup_path(path, state)
                write_atomically(backups[path], old_content, 0o600)
            if content is None:
                path.unlink(missing_ok=True)
            else:
                write_atomically(path, content)
        except OSError as error:
            raise BridgeError(f"cannot change {path}: {error.strerror}") from error
    note_installed(state, change.live.name, change.path, is_installed=change.after.ours > 0)
    return backups


def _backup_path(path: Path, state: Path) -> Path:
    digest = blake2b(bytes(path), digest_size=4).hexdigest()
    return state / "backups" / f"{digest}-{path.name}"
