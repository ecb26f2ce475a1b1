"""Bounded concurrency on daemon threads, so that Ctrl-C never waits for a request."""

import math
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

from kstale.model.support.clock import clock

WORKERS = 16
# Windows delivers Ctrl-C only between waits, so none is longer than this.
BETWEEN_SIGNALS = 0.2
T = TypeVar("T")
R = TypeVar("R")


def as_finished(
    work: Callable[[T], R],
    items: Iterable[T],
    workers: int | Callable[[], int] = WORKERS,
    timeout: float = math.inf,
) -> Iterator[tuple[T, R]]:
    """Run `work` on the items in parallel, and yield each with its result as it finishes.

    The first exception is raised, and no more items are started. If `workers` is a function,
    threads are added as its result grows.
    """
    deadline = clock.monotonic() + timeout
    waiting = deque(items)
    total = len(waiting)
    finished: queue.SimpleQueue[tuple[T, Any, Exception | None]] = queue.SimpleQueue()

    def drain() -> None:
        while True:
            try:
                item = waiting.popleft()
            except IndexError:
                return
            try:
                finished.put((item, work(item), None))
            except Exception as error:
                finished.put((item, None, error))

    started = 0
    try:
        while total:
            while waiting and started < (workers() if callable(workers) else workers):
                threading.Thread(target=drain, daemon=True).start()
                started += 1
            try:
                item, result, error = finished.get(timeout=BETWEEN_SIGNALS)
            except queue.Empty:
                if clock.monotonic() > deadline:
                    raise TimeoutError from None
                continue
            if error:
                raise error
            total -= 1
            yield item, result
    finally:
        waiting.clear()


def in_parallel(work: Callable[[T], R], items: Iterable[T], workers: int = WORKERS) -> list[R]:
    """Run `work` on the items in parallel, and return the results in the items' order."""
    listed = list(items)
    results = dict(as_finished(lambda index: work(listed[index]), range(len(listed)), workers))
    return [results[index] for index in range(len(listed))]


def in_background(work: Callable[[], R]) -> Callable[[], R]:
    """Start `work` on a thread, and return a function that waits for it.

    That function returns the result, or raises what `work` raised.
    """
    outcome: list[R | Exception] = []

    def run() -> None:
        try:
            outcome.append(work())
        except Exception as error:
            outcome.append(error)

    def result() -> R:
        while thread.is_alive():
            thread.join(BETWEEN_SIGNALS)
        if isinstance(outcome[0], Exception):
            raise outcome[0]
        return outcome[0]

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return result


# Sharing one piece of work between threads.


class Once(Generic[T, R]):
    """Works out each key's value once, however many threads ask. A failure is shared too."""

    def __init__(self) -> None:
        self._futures: dict[T, Future[R]] = {}
        self._values: dict[T, R] = {}

    def __contains__(self, key: T) -> bool:
        """Tell whether the work for this key has begun."""
        return key in self._futures

    def __len__(self) -> int:
        return len(self._futures)

    def get(self, key: T, work: Callable[[], R]) -> R:
        if key in self._values:
            return self._values[key]
        mine: Future[R] = Future()
        if self._futures.setdefault(key, mine) is mine:
            try:
                mine.set_result(work())
            except Exception as error:
                mine.set_exception(error)
        return self._values.setdefault(key, self._futures[key].result())
