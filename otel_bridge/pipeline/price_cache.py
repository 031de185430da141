"""The price library takes 0.3 s to load, so its answers for the few models in use are kept in a file.

The file is only a shortcut. If it is missing, damaged, unwritable or from another version of the library, the library
is asked. Two processes that write it at once may lose an answer, which is then asked for again.
"""

from contextlib import suppress
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

import msgspec

from otel_bridge.model.errors import BridgeError
from otel_bridge.model.prices import LibraryQuery, Schedule
from otel_bridge.pipeline.price_process import ask_shared_library

_FILE_NAME = "price-cache-1.json"  # The number is that of the format.
_MOST_ANSWERS = 200  # A history names a few dozen models, but a stream can name any number.
_LONGEST_NAME = 200  # The longest real names are Bedrock's ARNs, with about 120 characters.


class _CacheFile(msgspec.Struct):
    """This is the content of the file. The oldest answer comes first, and an unknown model has an answer too."""

    library_version: str
    answers: list[tuple[LibraryQuery, Schedule]]


class CachedLibrary(msgspec.Struct, frozen=True):
    """This answers as `ask_library` does, from a file in `folder` where it can."""

    folder: Path

    def __call__(self, query: LibraryQuery) -> Schedule:
        return _look_up(self.folder / _FILE_NAME, query)

    def is_empty(self) -> bool:
        """Say whether the file has no answers, so that the first model call will need the library."""
        return not _read(self.folder / _FILE_NAME)


# Each job of an import brings its own copy of the price list, so what a process has read is remembered here.
@lru_cache(maxsize=_MOST_ANSWERS)
def _look_up(path: Path, query: LibraryQuery) -> Schedule:
    schedule = _read(path).get(query)
    if schedule is None:
        schedule = ask_shared_library(query)
        if len(query.model) + len(query.provider) <= _LONGEST_NAME:
            # The file is read again, since other processes may have added to it while the library loaded.
            _write(path, _read(path) | {query: schedule})
    return schedule


def _read(path: Path) -> dict[LibraryQuery, Schedule]:
    try:
        saved = msgspec.json.decode(path.read_bytes(), type=_CacheFile)
    except (OSError, msgspec.DecodeError, UnicodeError):
        return {}
    return dict(saved.answers) if saved.library_version == _library_version() else {}


def _write(path: Path, answers: dict[LibraryQuery, Schedule]) -> None:
    # A program that imports our decorators and is not traced loads nothing of the settings.
    from otel_bridge.settings.text_files import write_atomically

    saved = _CacheFile(_library_version(), list(answers.items())[-_MOST_ANSWERS:])
    with suppress(OSError, BridgeError, UnicodeError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(path, msgspec.json.encode(saved), 0o600)


@cache
def _library_version() -> str:
    """Return the path of the library's metadata, which has its version in it."""
    # `importlib.metadata` would take 20 ms to load, in each command that reads a file.
    spec = find_spec("genai_prices")
    if spec is None or spec.origin is None:
        return ""
    folder = Path(spec.origin).parents[1]
    return " ".join(sorted(str(path) for path in folder.glob("genai_prices-*")))
