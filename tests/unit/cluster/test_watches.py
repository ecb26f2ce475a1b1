"""Reading the events of a watch."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kstale.cluster import watches
from kstale.model.failures import RequestError
from tests.unit.chunks import chunked, cuts


@given(st.lists(st.text(max_size=8)), cuts)
def test_watch_events_survive_any_chunking(objects, positions):
    events = ({"type": "ADDED", "object": {"metadata": {"name": name}}} for name in objects)
    data = "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in events).encode()
    assert [e.metadata.name for e in watches.parse_events(chunked(data, positions))] == objects
    if data:
        with pytest.raises(RequestError, match="cut off"):
            list(watches.parse_events([data[:-2]]))


def test_an_endless_event_is_refused():
    with pytest.raises(RequestError, match="limit"):
        list(watches.parse_events(iter(lambda: b"x" * 2**20, None)))
