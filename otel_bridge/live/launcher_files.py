"""Puts the launcher into the state folder, where hook lines can name it through every upgrade."""

import os
import sys
from pathlib import Path

from otel_bridge.settings.text_files import write_atomically

HOOK, WRAP = "hook.py", "wrap.py"
_MODULES = ("spooling.py", "child.py", "wrapping.py")
# A script is compiled on every run and a module is not, so these are as short as can be.
_PREAMBLE = "import sys\nsys.path.insert(0, __file__[:-8])\nstate = __file__[:-17]\n"
_SCRIPTS = {
    HOOK: f"{_PREAMBLE}from spooling import main\nmain(state)\n",
    WRAP: f"""{_PREAMBLE}try:
    from wrapping import main
except Exception:
    import os
    os.execvp(sys.argv[1], sys.argv[1:])
main(state, sys.argv[1:])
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


def make_ready(state: Path, config: Path) -> None:
    """What spooling needs, for a program that runs without `install`. What `install` has written stays."""
    try:
        python = (launcher_folder(state) / "worker").read_bytes().partition(b"\0")[0]
    except OSError:
        python = b""
    if not os.path.exists(python):
        _write(state, _worker_file(config))


def _worker_file(config: Path) -> dict[str, bytes]:
    return {"worker": f"{sys.executable}\0{config}".encode("utf-8", "surrogateescape")}


def _write(state: Path, files: dict[str, bytes]) -> None:
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    (state / "spool").mkdir(mode=0o700, exist_ok=True)
    for name, data in files.items():
        path = launcher_folder(state) / name
        if not path.exists() or path.read_bytes() != data:
            write_atomically(path, data, 0o600)
