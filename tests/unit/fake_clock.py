"""A clock on which time passes only while the code sleeps."""

from tests.unit.in_memory import NOW


class FakeClock:
    def __init__(self):
        self.elapsed = 0.0

    def now(self):
        return NOW + self.elapsed

    def monotonic(self):
        return self.elapsed

    def sleep(self, seconds):
        self.elapsed += max(0, seconds)
