"""A sink keeps the spans that it cannot store just now in a backlog."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Generic, TypeVar

from otel_bridge.model.errors import BridgeError

Item = TypeVar("Item")


class Backlog(Generic[Item]):
    """A backlog holds a bounded number of spans in memory, in the form in which its sink stores them.

    Threads may share it. It takes no lock, so it is also safe in a signal handler and across a fork.
    """

    def __init__(self, limit: int, on_overflow: Callable[[int], None]) -> None:
        """`on_overflow` is called with the number of spans each time that some are dropped."""
        self.limit = limit
        self._on_overflow = on_overflow
        self._items: deque[Item] = deque()
        self._pid = os.getpid()

    def __len__(self) -> int:
        return len(self._own_items())

    def keep(self, items: Sequence[Item]) -> None:
        """Keep a batch for the next `store`, or drop it if the limit has been reached.

        A batch is kept or dropped whole. It is in memory already, and its last spans are the parents of the others.
        """
        if len(self) < self.limit:
            self._own_items().extend(items)
        elif items:
            self._on_overflow(len(items))

    def store(self, items: Sequence[Item], write: Callable[[list[Item]], None]) -> None:
        """Pass what was kept, and then `items`, to `write`. If that raises BridgeError, keep them and raise it too."""
        earlier = self.take()
        if not earlier and not items:
            return
        try:
            write([*earlier, *items])
        except BridgeError:
            self._own_items().extendleft(reversed(earlier))
            self.keep(items)
            raise

    def take(self) -> list[Item]:
        """Remove and return all that is kept, oldest first."""
        items = self._own_items()
        taken = []
        with suppress(IndexError):  # Another thread may take the last one.
            while items:
                taken.append(items.popleft())
        return taken

    def _own_items(self) -> deque[Item]:
        # What was kept before a fork is the parent's to store.
        if self._pid != os.getpid():
            self._items = deque()
            self._pid = os.getpid()
        return self._items
