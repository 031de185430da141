"""This module has a mapping that forgets its oldest entries, so that a long-running process stays bounded."""

from collections.abc import Iterator
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Recent(Generic[K, V]):
    """This mapping remembers at least the last `size` keys, and at most twice as many.

    It keeps two generations and drops the older one whole, which is cheaper than tracking the age of each key.
    """

    __slots__ = ("_new", "_old", "_size")

    def __init__(self, size: int) -> None:
        self._size = size
        self._new: dict[K, V] = {}
        self._old: dict[K, V] = {}

    def __setitem__(self, key: K, value: V) -> None:
        if len(self._new) >= self._size and key not in self._new:
            self._old = self._new
            self._new = {}
        self._new[key] = value

    def __contains__(self, key: K) -> bool:
        return key in self._new or key in self._old

    def get(self, key: K) -> V | None:
        value = self._new.get(key)
        return self._old.get(key) if value is None else value

    def claim(self, key: K, value: V) -> V | None:
        """Return what `key` already holds. If it holds nothing, store `value` and return None."""
        if key in self._new or key in self._old:
            return self.get(key)
        if len(self._new) < self._size:
            self._new[key] = value  # This runs for every span, so it avoids a second call.
        else:
            self[key] = value
        return None

    def pop(self, key: K) -> V | None:
        old = self._old.pop(key, None)
        return self._new.pop(key, old)

    def items(self) -> Iterator[tuple[K, V]]:
        """Iterate over the entries, oldest first."""
        return iter((self._old | self._new).items())
