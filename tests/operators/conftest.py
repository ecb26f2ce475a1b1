import pytest

from tests.sandbox.pod_runner import running_pods
from tests.sandbox.staging import Stage


@pytest.fixture(scope="module")
def stage(plane):
    """One namespace for a whole file, since its operator's habits are learned from all objects."""
    shared = Stage(plane.api, "apps")
    with running_pods(shared):
        yield shared
