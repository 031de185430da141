"""This puts the launcher into the state folder, where hook lines can name it through every upgrade."""

import marshal
import os
import shlex
import sys
from contextlib import suppress
from pathlib import Path

import otel_bridge
from otel_bridge.hook.launcher.spooling import WORKER_MAGIC, read_worker_file
from otel_bridge.settings.text_files import write_atomically

HOOK = "hook.py"  # takes the agent's name and the id of its process, or nothing
WRAP = "wrap.py"  # takes any of the options below, then the command
WRAP_SHELL = "wrap.sh"  # is read by the hook's shell with the same arguments, and starts `WRAP` if it can
WORKER = "worker"
# Shared hook lines cannot name the interpreter, so they use these.
HOOK_SHELL = "hook.sh"  # starts `HOOK` with the same two arguments, and marks the event as that of a shared line
READY_SHELL = "ready.sh"  # prints the launcher's folder, and fails instead if otel-bridge is gone

PYTHON_FLAGS = ("-I", "-S")  # no variables, no user folder and no site-packages: the quickest and safest start

AGENT_OPTION = "--agent="
PID_OPTION = "--pid="
ASYNC_OPTION = "--async"  # marks a hook whose verdict the agent ignores

_BYTECODE_HEADER = 16  # bytes, by PEP 552
_MODULES = ("spooling.py", "child.py", "wrapping.py")  # each comes before those that call it

# A script is compiled on every run and a module is not, so the scripts are short.
# They write no bytecode: on a full disk, Python before 3.12.8 leaves half a file that fails every later import.
_PREAMBLE = r"""import sys
sys.dont_write_bytecode = True
launcher = __file__.removesuffix("{script}").rstrip("/\\")
state = launcher.removesuffix("launcher").rstrip("/\\")
sys.path.insert(0, launcher)
"""
_HOOK_BODY = """from spooling import main
main(state, *sys.argv[1:4])
"""
_WRAP_BODY = f"""command = sys.argv[1:]
options = dict()
if command[0].startswith("{AGENT_OPTION}"):
    options["agent"] = command.pop(0).removeprefix("{AGENT_OPTION}")
if command[0].startswith("{PID_OPTION}"):
    options["pid"] = command.pop(0).removeprefix("{PID_OPTION}")
if command[0] == "{ASYNC_OPTION}":
    options["is_async"] = True
    del command[0]
try:
    from wrapping import main
except Exception:
    import os
    os.execvp(command[0], command)
main(state, command, **options)
"""
# If the launcher cannot start, this drops its options, and the line that has read it goes on to run the user's hook.
_WRAP_SHELL_BODY = """[ -x {python} ] && [ -r {script} ] && exec {python} {flags} {script} "$@"
while [ "${{1#--}}" != "$1" ]; do shift; done
"""


def launcher_folder(state: Path) -> Path:
    return state / "launcher"


def write_launcher(state: Path, config: Path) -> None:
    """Write those files of the launcher that are missing or out of date."""
    _write(state, {WORKER: _worker_file(config)})
    write_launcher_without_worker(state)
    # This comes last, since other hooks may be looking for it.
    _write(state, {READY_SHELL: _ready_shell_file(state, sys.executable, otel_bridge.__file__)})


def update_launcher(state: Path) -> None:
    """Bring the modules of an installed launcher up to date. It keeps its interpreter and its worker."""
    if (launcher_folder(state) / HOOK).exists():
        _write_modules(state)


def write_launcher_without_worker(state: Path) -> None:
    """Write the files that spool events."""
    _write_modules(state)
    files = {}
    files[HOOK] = (_PREAMBLE.format(script=HOOK) + _HOOK_BODY).encode()
    files[WRAP] = (_PREAMBLE.format(script=WRAP) + _WRAP_BODY).encode()
    files[WRAP_SHELL] = _wrap_shell_file(state)
    files[HOOK_SHELL] = _hook_shell_file(state)
    _write(state, files)


def make_ready(state: Path, config: Path) -> None:
    """Write what spooling needs, for a program that runs without `install`. What `install` has written stays."""
    if missing_worker_files(state):
        _write(state, {WORKER: _worker_file(config)})


def missing_worker_files(state: Path) -> list[Path]:
    """Return the files that the worker's start needs and that are not there."""
    try:
        python, _, package, _ = read_worker_file(str(state))
    except OSError:
        return [launcher_folder(state) / WORKER]
    return [Path(path) for path in (python, package) if not os.path.exists(path)]


def is_ready(state: Path) -> bool:
    """Say whether the launcher can serve shared hooks. It cannot if only a part of it was brought up to date."""
    if missing_worker_files(state) or not (launcher_folder(state) / HOOK).exists():
        return False
    try:
        python, _, package, _ = read_worker_file(str(state))
        return (launcher_folder(state) / READY_SHELL).read_bytes() == _ready_shell_file(state, python, package)
    except OSError:
        return False


def _write_modules(state: Path) -> None:
    sources = Path(__file__).with_name("launcher")
    _write(state, {name: (sources / name).read_bytes() for name in _MODULES})
    for name in _MODULES:
        _compile(launcher_folder(state) / name)


def _wrap_shell_file(state: Path) -> bytes:
    python = shlex.quote(Path(sys.executable).as_posix())
    script = shlex.quote((launcher_folder(state) / WRAP).as_posix())
    return os.fsencode(_WRAP_SHELL_BODY.format(python=python, flags=" ".join(PYTHON_FLAGS), script=script))


def _hook_shell_file(state: Path) -> bytes:
    command = [Path(sys.executable).as_posix(), *PYTHON_FLAGS, (launcher_folder(state) / HOOK).as_posix()]
    return os.fsencode(f'exec {shlex.join(command)} "$1" "$2" shared\n')


def _ready_shell_file(state: Path, python: str, package: str) -> bytes:
    needed = [Path(python), Path(package), launcher_folder(state) / HOOK]
    steps = [f"[ -r {shlex.quote(path.as_posix())} ]" for path in needed]
    steps.append(f"printf %s {shlex.quote(launcher_folder(state).as_posix())}")
    return os.fsencode(" && ".join(steps) + "\n")


def _worker_file(config: Path) -> bytes:
    package = Path(otel_bridge.__file__)
    entries = [os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    import_path = os.pathsep.join(entries) if str(package.parents[1]) in entries else ""
    fields = [WORKER_MAGIC.decode(), sys.executable, str(config), str(package), import_path]
    return "\0".join(fields).encode("utf-8", "surrogateescape")


def _compile(source: Path) -> None:
    """Write the bytecode of a module if that is possible. Hooks work without it, only more slowly."""
    import py_compile

    cached = source.with_name("__pycache__") / f"{source.stem}.{sys.implementation.cache_tag}.pyc"
    draft = cached.with_suffix(f".{os.getpid()}")
    by_time = py_compile.PycInvalidationMode.TIMESTAMP
    with suppress(OSError, EOFError, ValueError):
        try:
            py_compile.compile(str(source), str(draft), optimize=0, invalidation_mode=by_time)
            marshal.loads(draft.read_bytes()[_BYTECODE_HEADER:])  # fails unless the file is whole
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
