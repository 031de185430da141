"""A long import shows a progress bar on stderr, if that is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_WORTH_A_BAR = 2 * 1024 * 1024  # Fewer bytes are read before anybody could see the bar.
_REFRESH_SECONDS = 0.1


@contextmanager
def progress_bar(total_bytes: int) -> Iterator[Callable[[int], None]]:
    """Yield the function that takes a further number of bytes read."""
    if total_bytes < _WORTH_A_BAR or not sys.stderr.isatty():
        yield lambda size: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

    columns = ("Importing", BarColumn(), DownloadColumn(), TimeRemainingColumn())
    # The bar gets no thread of its own, because an import forks while it is shown.
    bar = Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False)
    with bar:
        task = bar.add_task("", total=total_bytes)
        refreshed_at = 0.0

        def advance(size: int) -> None:
            nonlocal refreshed_at
            bar.advance(task, size)
            if bar.get_time() > refreshed_at + _REFRESH_SECONDS:
                refreshed_at = bar.get_time()
                bar.refresh()

        yield advance
