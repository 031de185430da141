"""`format-1.tar.gz` is a home as the first release left it. Every later version must open it, so it is never remade.

One session was delivered. Another has one round waiting in the outbox, and one that is open in the worker's journal,
with its last events still in the spool. `serve` was killed in a round. A hook of the user's is wrapped.
"""

import json
import sys
import tarfile

from tests.support.places import ROOT

OLD_PORT = 46137
OLD_ENDPOINT = f"http://127.0.0.1:{OLD_PORT}"
DELIVERED = "aaaaaaaa-0000-4000-8000-000000000000"
UNDER_WAY = "bbbbbbbb-0000-4000-8000-000000000000"


def unpack_format_1(home, endpoint):
    """Unpack the archive into `home`, with the paths of this run, and with `endpoint` in its configuration."""
    places = {"@HOME@": home, "@PYTHON@": sys.executable, "@PACKAGE@": ROOT / "otel_bridge", OLD_ENDPOINT: endpoint}
    with tarfile.open(ROOT / "tests" / "stored" / "format-1.tar.gz") as archive:
        for member in archive:
            path = home / member.name
            data = archive.extractfile(member).read()
            if ".db" not in path.name:
                for mark, place in places.items():
                    data = data.replace(mark.encode(), str(place).encode())
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)


def stored_lines(home, event):
    """Return the shell lines that the unpacked settings have for an event."""
    lines = []
    for group in json.loads((home / ".claude" / "settings.json").read_text())["hooks"][event]:
        lines += [hook["command"] for hook in group["hooks"]]
    return lines
