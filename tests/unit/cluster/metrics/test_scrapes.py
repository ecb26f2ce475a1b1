"""Reading a scrape, and what may be sent to get one."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kstale.cluster.metrics import samples
from kstale.cluster.metrics.addresses import Authentication, UrlAddress
from kstale.cluster.metrics.scrapes import SkipKey, scrape_of
from kstale.model.failures import RequestError
from kstale.model.support.errors import UsageError
from tests.unit.chunks import chunked, cuts


@given(st.lists(st.tuples(st.booleans(), st.text(max_size=8), st.integers(0, 10**15 - 1))), cuts)
def test_the_line_filter_keeps_the_wanted_series_wherever_chunks_end(series, positions):
    lines, expected = ["# HELP x_store_resource_version decoy"], []
    for wanted, label, value in series:
        name = "x_store_resource_version" if wanted else "x_store_resource_version_bucket"
        escaped = label.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
        lines.append(f'{name}{{name="{escaped}"}} {value:.15e}')
        expected += [(label, value)] * wanted
    parsed = samples.parse_scrape(chunked("\n".join([*lines, ""]).encode(), positions))
    assert [(sample.labels["name"], int(sample.value)) for sample in parsed] == expected


@given(st.binary(max_size=40))
def test_any_bytes_after_a_wanted_name_parse_or_fail_cleanly(junk):
    try:
        parsed = samples.parse_scrape([b"# x\nworkqueue_depth{" + junk + b"\n"])
    except RequestError as error:
        assert error.reason == "NotMetrics"
    else:
        assert all(sample.name.endswith(samples.SUFFIXES) for sample in parsed)


@pytest.mark.parametrize(
    "chunk",
    [b"x" * 2**19, (b"#" * 2**18 + b"\n") * 4, b"workqueue_depth 1\n" * 9999],
    ids=["line", "bytes", "series"],
)
def test_an_endless_scrape_is_refused(chunk):
    with pytest.raises(RequestError, match="limit"):
        samples.parse_scrape(iter(lambda: chunk, None))


def test_skips_are_read_under_any_prefix():
    text = (
        b'kcm_job_controller_stale_sync_skips_total{resource="pods"} 2\nstale_sync_skips_total 1\n'
    )
    skips = scrape_of("", 0, samples.parse_scrape([text])).skips
    assert skips == {SkipKey("kcm_job", "", "pods"): 2, SkipKey("unnamed", "", ""): 1}


def test_kubeconfig_credentials_are_refused_over_plain_http_beyond_loopback():
    with pytest.raises(UsageError, match="unencrypted"):
        UrlAddress(None, "http://metrics.invalid", Authentication(use_kubeconfig=True))
