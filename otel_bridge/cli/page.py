"""`show` and `explain` share the flags for a page to pass on, and the writing of it."""

import time
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING

from otel_bridge.cli.messages import say
from otel_bridge.model.errors import BridgeError
from otel_bridge.privacy.level import Level
from otel_bridge.views.traces import Trace

if TYPE_CHECKING:
    from otel_bridge.views.explain.explanation import Explanation

_SUFFIXES = (".html", ".htm")


def add_page_arguments(parser: ArgumentParser) -> None:
    """Add `--html` and its `--content`."""
    parser.add_argument("--html", type=Path, metavar="FILE", help="write one self-contained page to FILE")
    # The setting `content` says what is sent to a backend, so this flag is stored under another name.
    parser.add_argument(
        "--content",
        dest="page_content",
        choices=tuple(map(str, Level)),
        help="how much of prompts, commands and results the page holds (default: summary)",
    )


def page_level(arguments: Namespace) -> Level | None:
    """Return the content level of the page, or None if no page is asked for."""
    if arguments.html is None:
        if arguments.page_content:
            raise BridgeError("--content says which text a page holds, so give --html FILE too")
        return None

    if arguments.json:
        raise BridgeError("give --html or --json, not both")
    # Someone who leaves out the page's name would otherwise overwrite the transcript that follows the flag.
    if arguments.html.is_file() and arguments.html.suffix.lower() not in _SUFFIXES:
        raise BridgeError(f"{arguments.html} exists and is no page. Give --html the name of the page, as in page.html")
    return Level(arguments.page_content or Level.SUMMARY)


def write_page(
    path: Path, explanation: "Explanation", traces: Sequence[Trace], level: Level, zone: tzinfo | None
) -> None:
    """Write the page, and say which text it holds."""
    from otel_bridge.views.page.document import TEXT_NOTICES, render_page

    page = render_page(explanation, traces, level, zone, time.time_ns())
    try:
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise BridgeError(f"cannot write {path}: {error.strerror}") from error
    say(f"Wrote {path}. {TEXT_NOTICES[level]}")
