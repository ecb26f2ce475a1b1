"""The one source of the time, and the one way to sleep.

All code asks `clock`, so that a test can put a fake in its place and run minutes of waiting at
once. `make lint` refuses any other use of the `time` module's clocks.

This is the clock of the machine that kstale runs on. To compare with a timestamp in an object, ask
`view.now()`, which is the API server's.
"""

import threading
import time


class Clock:
    def now(self) -> float:
        """Return the seconds since the epoch."""
        return time.time()

    def monotonic(self) -> float:
        """Return a time that never jumps, for measuring how long something takes."""
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        """Sleep for this many seconds. A negative number counts as 0."""
        time.sleep(max(0, seconds))

    def wait_for(self, event: threading.Event, seconds: float) -> bool:
        """Wait until the event is set, at most for so long. Return whether it is set."""
        return event.wait(seconds)


clock = Clock()
