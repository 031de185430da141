"""A mapping that forgets its oldest entries, so that memory does not grow with the length of a history."""

from collections.abc import Iterator
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Recent(Generic[K, V]):
    """Remembers at least the last `size` keys and at most twice as many."""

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
        """What `key` holds already. If nothing, it now holds `value`."""
        if key in self._new or key in self._old:
            return self.get(key)
        if len(self._new) >= self._size:
            self._old = self._new
            self._new = {}
        self._new[key] = value
        return None

    def pop(self, key: K) -> V | None:
        old = self._old.pop(key, None)
        return self._new.pop(key, old)

    def items(self) -> Iterator[tuple[K, V]]:
        """Oldest first."""
        return iter((self._old | self._new).items())
