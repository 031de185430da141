"""Puts the launcher into the state folder, where hook lines can name it through every upgrade."""

import marshal
import os
import sys
from contextlib import suppress
from pathlib import Path

import otel_bridge
from otel_bridge.hook.launcher.spooling import WORKER_MAGIC, read_worker_file
from otel_bridge.settings.text_files import write_atomically

HOOK = "hook.py"
WRAP = "wrap.py"
WORKER = "worker"
IN_BACKGROUND = "--async"  # before the command, for a hook whose verdict Claude Code ignores
_BYTECODE_HEADER = 16  # bytes, by PEP 552
_MODULES = ("spooling.py", "child.py", "wrapping.py")
# A script is compiled on every run and a module is not, so these are as short as can be.
# They write no bytecode: on a full disk, Python before 3.12.8 leaves half a file that fails every later import.
_PREAMBLE = "import sys\nsys.dont_write_bytecode = True\nsys.path.insert(0, __file__[:-8])\nstate = __file__[:-17]\n"
_SCRIPTS = {
    HOOK: f"{_PREAMBLE}from spooling import main\nmain(state)\n",
    WRAP: f"""{_PREAMBLE}is_async = sys.argv[1] == "{IN_BACKGROUND}"
command = sys.argv[1 + is_async :]
try:
    from wrapping import main
except Exception:
    import os
    os.execvp(command[0], command)
main(state, command, is_async=is_async)
""",
}


def launcher_folder(state: Path) -> Path:
    return state / "launcher"


def write_launcher(state: Path, config: Path) -> None:
    """Writes only what differs."""
    sources = Path(__file__).with_name("launcher")
    files = {name: (sources / name).read_bytes() for name in _MODULES}
    files |= {name: text.encode() for name, text in _SCRIPTS.items()}
    _write(state, files | _worker_file(config))
    for name in _MODULES:
        _compile(launcher_folder(state) / name)


def make_ready(state: Path, config: Path) -> None:
    """What spooling needs, for a program that runs without `install`. What `install` has written stays."""
    try:
        is_ready = not gone_for_the_worker(state)
    except OSError:
        is_ready = False
    if not is_ready:
        _write(state, _worker_file(config))


def gone_for_the_worker(state: Path) -> list[Path]:
    """Those of its interpreter and package that are not there any more. Raises OSError if none were named."""
    python, _, package, _ = read_worker_file(str(state))
    return [Path(path) for path in (python, package) if not os.path.exists(path)]


def _worker_file(config: Path) -> dict[str, bytes]:
    package = Path(otel_bridge.__file__)
    entries = [os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    import_path = os.pathsep.join(entries) if str(package.parents[1]) in entries else ""
    fields = [WORKER_MAGIC.decode(), sys.executable, str(config), str(package), import_path]
    return {WORKER: "\0".join(fields).encode("utf-8", "surrogateescape")}


def _compile(source: Path) -> None:
    import py_compile

    cached = source.with_name("__pycache__") / f"{source.stem}.{sys.implementation.cache_tag}.pyc"
    draft = cached.with_suffix(f".{os.getpid()}")
    by_time = py_compile.PycInvalidationMode.TIMESTAMP
    with suppress(OSError, EOFError, ValueError):  # hooks work without it, only more slowly
        try:
            py_compile.compile(str(source), str(draft), optimize=0, invalidation_mode=by_time)
            marshal.loads(draft.read_bytes()[_BYTECODE_HEADER:])  # fails unless it is whole
            draft.replace(cached)
        finally:
            draft.unlink(missing_ok=True)


def _write(state: Path, files: dict[str, bytes]) -> None:
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    (state / "spool").mkdir(mode=0o700, exist_ok=True)
    for name, data in files.items():
        path = launcher_folder(state) / name
        if not path.exists() or path.read_bytes() != data:
            write_atomically(path, data, 0o600)
