"""Ending on a signal without skipping the clean-up."""

import contextlib
import signal
from collections.abc import Iterator
from types import FrameType

from kstale.support.errors import Terminated

_TERMINATING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def unwind_on_termination() -> None:
    def handle(number: int, _frame: FrameType | None) -> None:
        raise Terminated(number)

    for number in _TERMINATING:
        # nohup's choice stands.
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, handle)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off the first signal until the block ends. A second one is obeyed at once."""
    caught: list[int] = []

    def handle(number: int, _frame: FrameType | None) -> None:
        if caught:
            raise Terminated(number)
        caught.append(number)

    numbers = [
        n for n in (signal.SIGINT, *_TERMINATING) if signal.getsignal(n) is not signal.SIG_IGN
    ]
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if caught:
        raise Terminated(caught[0])
