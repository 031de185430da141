"""A progress bar on stderr, if that is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_WORTH_A_BAR = 2 * 1024 * 1024


@contextmanager
def progress_bar(total_bytes: int) -> Iterator[Callable[[int], None]]:
    """Yields the function that takes a further number of bytes read."""
    if total_bytes < _WORTH_A_BAR or not sys.stderr.isatty():
        yield lambda size: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

    # No thread of its own, since an import forks while the bar is up.
    columns = ("Importing", BarColumn(), DownloadColumn(), TimeRemainingColumn())
    with Progress(
        *columns, console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=total_bytes)
        shown = 0.0

        def advance(size: int) -> None:
            nonlocal shown
            bar.advance(task, size)
            if bar.get_time() > shown + 0.1:
                shown = bar.get_time()
                bar.refresh()

        yield advance
