"""This helper reads all that otel-bridge has left on disk, so that a test can look for a secret in it."""

from otel_bridge.archive.database import FILE_NAME
from tests.archive.looking import texts_in


def stored_bytes(folder, *, with_archive=True):
    """Return the bytes of all files below a folder, and what an archive holds in compressed form."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    if not with_archive:
        files = [path for path in files if not path.name.startswith(FILE_NAME)]
    contents = [path.read_bytes() for path in files]
    contents += [texts_in(path).encode() for path in files if path.name == FILE_NAME]
    return b"".join(contents)
