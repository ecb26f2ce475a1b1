"""Sharing one piece of work between threads."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Once(Generic[T, R]):
    """Works out each key's value once, however many threads ask. A failure is shared too."""

    def __init__(self) -> None:
        self._futures: dict[T, Future[R]] = {}

    def __contains__(self, key: T) -> bool:
        """Tell whether the work for this key has begun."""
        return key in self._futures

    def __len__(self) -> int:
        return len(self._futures)

    def get(self, key: T, work: Callable[[], R]) -> R:
        mine: Future[R] = Future()
        if self._futures.setdefault(key, mine) is mine:
            try:
                mine.set_result(work())
            except Exception as error:
                mine.set_exception(error)
        return self._futures[key].result()
