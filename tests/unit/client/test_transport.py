"""Proxies and compression."""

import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kstale.client.proxies import proxy_from_environment
from kstale.client.transport import inflate
from kstale.model.failures import RequestError
from tests.unit.chunks import chunked, cuts


@pytest.mark.parametrize(
    ("no_proxy", "url", "proxied"),
    [
        ("", "https://api.test", True),
        ("", "https://127.0.0.1", False),
        ("*", "https://api.test", False),
        ("x, test", "https://api.test", False),
        (".api.test", "https://api.test", True),
        ("pi.test", "https://api.test", True),
        ("api.test:6443", "https://api.test", True),
        ("192.0.2.0/24", "https://192.0.2.7:6443", False),
    ],
)
def test_no_proxy_follows_gos_rules(monkeypatch, no_proxy, url, proxied):
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert proxy_from_environment(url) == ("http://proxy.test:3128" if proxied else None)


@given(st.lists(st.binary(max_size=50), min_size=1, max_size=3), cuts, st.integers(1, 8))
def test_gzip_is_whole_or_an_error_wherever_chunks_end(members, positions, lost):
    data = b"".join(map(gzip.compress, members))
    assert b"".join(inflate(chunked(data, positions))) == b"".join(members)
    with pytest.raises(RequestError, match="no trailer"):
        list(inflate(chunked(data[:-lost], positions)))
