import pytest


@pytest.fixture(autouse=True)
def on_the_fake_clock(fake_clock):
    """A diagnosis waits out its threshold, which then takes no time."""
