"""An endpoint that only a session's variables name is kept on disk for as long as spans may wait for it.

Without that, the next worker or a `flush` could not send them. The file holds the credentials, so only its owner can
read it, and the worker deletes it as soon as the outbox has nothing for it.
"""

from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

import msgspec

from otel_bridge.settings.endpoint import Endpoint
from otel_bridge.settings.text_files import write_atomically

_FOLDER = "endpoints"


def keep_endpoint(state: Path, endpoint: Endpoint) -> None:
    """Keep an endpoint, in place of any that had its name."""
    if endpoint in kept_endpoints(state):
        return  # Writing it again would put off the day on which housekeeping deletes it.
    (state / _FOLDER).mkdir(mode=0o700, exist_ok=True)
    write_atomically(_path_of(state, endpoint.name), msgspec.json.encode(endpoint), 0o600)


def forget_endpoint(state: Path, destination: str) -> None:
    _path_of(state, destination).unlink(missing_ok=True)


def kept_endpoints(state: Path) -> list[Endpoint]:
    """Return the endpoints that are kept. The spans of a damaged one wait until its key is given again."""
    endpoints = []
    for path in sorted((state / _FOLDER).glob("*.json")):
        with suppress(OSError, msgspec.DecodeError):
            endpoints.append(msgspec.json.decode(path.read_bytes(), type=Endpoint))
    return endpoints


def _path_of(state: Path, destination: str) -> Path:
    digest = blake2b(destination.encode(errors="replace"), digest_size=8).hexdigest()
    return state / _FOLDER / f"{digest}.json"
