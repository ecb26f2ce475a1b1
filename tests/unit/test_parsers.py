import gzip
import json
import subprocess
from itertools import pairwise

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from kstale.cli.parsing.objects import split_arguments
from kstale.cluster import watches
from kstale.connect.proxies import proxy_from_environment
from kstale.connect.transport import inflate
from kstale.metrics import samples
from kstale.metrics.addresses import Authentication, UrlAddress
from kstale.metrics.scrapes import SkipKey, scrape_of
from kstale.model.failures import RequestError
from kstale.model.secrecy import without_reason
from kstale.support.commands import join
from kstale.support.durations import format_duration, parse_duration
from kstale.support.errors import UsageError
from kstale.support.wording import printable
from kstale.support.yaml_text import dump_yaml

names = st.from_regex(r"[a-z][a-z0-9.-]{0,8}", fullmatch=True)
cuts = st.lists(st.integers(0, 2000))


def chunked(data, positions):
    edges = [0, *sorted(positions), len(data) + 2001]
    return [data[start:end] for start, end in pairwise(edges)]


@given(st.integers(0, 99), st.integers(0, 99), st.integers(0, 999))
def test_a_duration_is_the_sum_of_its_terms(hours, minutes, millis):
    expected = hours * 3600 + minutes * 60 + millis / 1000
    assert parse_duration(f"{hours}h{minutes}m{millis}ms", "-") == pytest.approx(expected)


@given(st.text("0123456789.hmsnu-e ٣", max_size=8))
def test_any_text_is_a_duration_or_a_usage_error(text):
    try:
        assert parse_duration(text, "--flag") >= 0
        assert text == "0" or (text[-1] in "hms" and not {*text} & {*"-e ٣"})
    except UsageError as error:
        assert "--flag" in str(error)


@given(st.integers(1, 47 * 3600))
def test_a_printed_age_never_overstates(seconds):
    assert seconds * 0.66 <= parse_duration(format_duration(seconds), "-") <= seconds


@given(names, st.lists(names, min_size=1, unique=True))
def test_both_spellings_of_objects_agree(kind, objects):
    slashed = split_arguments([f"{kind}/{name}" for name in objects])
    assert slashed == split_arguments([kind, *objects]) == [(kind, name) for name in objects]


@given(st.lists(st.text("a/.,%", max_size=4), max_size=3))
def test_no_argument_can_address_a_collection_or_another_path(words):
    try:
        pairs = split_arguments(words)
    except UsageError:
        return
    assert all(kind and name not in ("", ".", "..") and "/" not in name for kind, name in pairs)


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


@given(st.text())
def test_printed_text_has_no_control_characters(text):
    assert printable(text).isprintable()


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")), min_size=1))
def test_a_shell_reads_a_suggested_command_as_the_same_words(words):
    command = join(*words)
    output = subprocess.check_output(["bash", "-c", rf"printf '%s\0' {command}"])
    assert command.isprintable() and output.decode().split("\0")[:-1] == words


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


def test_kubeconfig_credentials_are_refused_over_plain_http_beyond_loopback():
    with pytest.raises(UsageError, match="unencrypted"):
        UrlAddress(None, "http://metrics.invalid", Authentication(use_kubeconfig=True))


@given(st.text("019_.:+-eExXoObyYnN~=< ", max_size=6) | st.text(max_size=6))
def test_yaml_leaves_plain_only_what_no_reader_retypes(text):
    dumped = dump_yaml({text: text})
    assert yaml.safe_load(dumped) == {text: text}
    if (not text[:1].isalpha() and not text.startswith("/")) or text.lower() in ("y", "n"):
        assert dumped.count('"') >= 4


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        ('admission webhook "a.b" denied the request: hunter2', '"a.b" denied the request'),
        ("ValidatingAdmissionPolicy 'p' with binding 'b' denied request: hunter2", "'p'"),
        ('Internal error occurred: failed calling webhook "a.b": got hunter2', '"a.b"'),
        ('Secret "s" is invalid: data: hunter2', "is invalid"),
        ("policy 'p' failed: no such key: hunter2", "withheld"),
        ('secrets "s" is forbidden: User "u" cannot patch resource "secrets"', "cannot patch"),
    ],
)
def test_a_message_about_a_secret_keeps_who_refused_and_not_why(message, kept):
    assert kept in without_reason(message) and "hunter2" not in without_reason(message)


@given(st.lists(st.binary(max_size=50), min_size=1, max_size=3), cuts, st.integers(1, 8))
def test_gzip_is_whole_or_an_error_wherever_chunks_end(members, positions, lost):
    data = b"".join(map(gzip.compress, members))
    assert b"".join(inflate(chunked(data, positions))) == b"".join(members)
    with pytest.raises(RequestError, match="no trailer"):
        list(inflate(chunked(data[:-lost], positions)))
