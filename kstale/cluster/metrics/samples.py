"""Picking the few series that matter out of a scrape."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from kstale.client.transport import MIB
from kstale.model.failures import RequestError
from kstale.model.support.wording import excerpt

MAX_SCRAPE_BYTES = 256 * MIB
MAX_SERIES = 50_000
_MAX_LINE_BYTES = MIB

# The metrics are alpha and components add prefixes, so names are matched by their ends.
STORE_VERSION = "store_resource_version"
QUEUED_ITEMS = "queued_items"
BATCHES = "processing_latency_seconds_count"
SKIPS = "stale_sync_skips_total"
CLUSTER_API_SKIPS = "reconcile_stale_cache_skips_total"
FEATURE = "kubernetes_feature_enabled"
QUEUE_DEPTH = "workqueue_depth"
QUEUE_LONGEST = "workqueue_longest_running_processor_seconds"
QUEUE_ADDS = "workqueue_adds_total"
RECONCILES = "controller_runtime_reconcile_total"
BUSY_WORKERS = "controller_runtime_active_workers"
WORKERS = "controller_runtime_max_concurrent_reconciles"
LEADER = "leader_election_master_status"
BUILD = "kubernetes_build_info"
STARTED = "process_start_time_seconds"
ROUTE_SYNCS = "route_sync_total"
SUFFIXES = (
    STORE_VERSION,
    QUEUED_ITEMS,
    BATCHES,
    SKIPS,
    CLUSTER_API_SKIPS,
    FEATURE,
    QUEUE_DEPTH,
    QUEUE_LONGEST,
    QUEUE_ADDS,
    RECONCILES,
    BUSY_WORKERS,
    WORKERS,
    LEADER,
    BUILD,
    STARTED,
    ROUTE_SYNCS,
)
LIMITER_SECONDS = "rest_client_rate_limiter_duration_seconds_sum"
LIMITER_REQUESTS = "rest_client_rate_limiter_duration_seconds_count"
WEBHOOK_SECONDS = "admission_webhook_admission_duration_seconds_sum"
WEBHOOK_CALLS = "admission_webhook_admission_duration_seconds_count"
REJECTED = "flowcontrol_rejected_requests_total"
IN_QUEUE = "flowcontrol_current_inqueue_requests"
SEATS_TAKEN = "flowcontrol_current_executing_seats"
SEATS = "flowcontrol_current_limit_seats"
ITEMS_DONE = "workqueue_work_duration_seconds_count"
CONSISTENT_READS = "controller_runtime_client_consistency_wait_duration_seconds_count"
CONSISTENCY_WAIT = "controller_runtime_client_consistency_wait_duration_seconds_sum"
STRAIN = {
    ITEMS_DONE: "name",
    CONSISTENT_READS: "result",
    CONSISTENCY_WAIT: "",
    LIMITER_SECONDS: "",
    LIMITER_REQUESTS: "",
    WEBHOOK_SECONDS: "name",
    WEBHOOK_CALLS: "name",
    REJECTED: "flow_schema",
    IN_QUEUE: "flow_schema",
    SEATS_TAKEN: "priority_level",
    SEATS: "priority_level",
}
"""The metrics that explain a slow controller, each with the label to sum it by."""

_BOM = b"\xef\xbb\xbf"
_NAME = re.compile(rb"[ \t]*([A-Za-z_:][A-Za-z0-9_:]*)[ \t{]")
_ENDINGS = tuple(suffix.encode() for suffix in (*SUFFIXES, *STRAIN))
_METRIC_LINE = re.compile(rb'#|[\w:]+\s*(\{.*\}\s*|\s)[-+.\dIN]\S*(\s+\S+)?(\s+#.*)?$|\{"')


class Sample(NamedTuple):
    name: str
    labels: Mapping[str, str]
    value: float


def suffix_of(name: str) -> str | None:
    """Return the known suffix that a metric's name ends in, or None if it is not wanted."""
    return next((end for end in (*SUFFIXES, *STRAIN) if f"_{name}".endswith(f"_{end}")), None)


def parse_scrape(chunks: Iterable[bytes]) -> list[Sample]:
    """Parse the wanted series out of a scrape in the Prometheus text format.

    Lines are filtered by name first, which makes an API server's scrape some 80 times cheaper.
    """
    wanted: list[bytes] = []
    checked = False
    for block in _whole_lines(chunks):
        if not checked and (text := block.removeprefix(_BOM).lstrip()):
            _check_is_metrics(text.partition(b"\n")[0])
            checked = True
        wanted += _wanted_lines(block.removeprefix(_BOM))
        if len(wanted) > MAX_SERIES:
            raise RequestError("TooLarge", f"the scrape passed the {MAX_SERIES:,} series limit")
    lines = (line.decode(errors="replace").strip() for line in wanted)
    return [sample for line in lines for sample in _parse_line(line) if suffix_of(sample.name)]


def _wanted_lines(block: bytes) -> list[bytes]:
    # Most blocks of a large scrape have no wanted metric, and a substring search shows that
    # fastest.
    if not any(ending in block for ending in _ENDINGS):
        return []
    lines = block.split(b"\n")
    return [line for line in lines if (name := _NAME.match(line)) and name[1].endswith(_ENDINGS)]


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest, size = b"", 0
    for chunk in chunks:
        size += len(chunk)
        block, _, rest = (rest + chunk).rpartition(b"\n")
        yield block
        if size > MAX_SCRAPE_BYTES or len(rest) > _MAX_LINE_BYTES:
            limits = f"{MAX_SCRAPE_BYTES // MIB} MiB in all, {_MAX_LINE_BYTES // MIB} MiB a line"
            raise RequestError("TooLarge", f"the scrape passed a size limit ({limits})")
    if rest.strip():
        if size == len(rest):
            _check_is_metrics(rest)
        # Every line must end in a newline. A number that was cut short would look like a very stale
        # cache.
        raise RequestError("ConnectionLost", "the scrape was cut off in the middle of a line")


def _check_is_metrics(first_line: bytes) -> None:
    line = first_line.strip()[:2000]
    if line.startswith(b"<"):
        raise RequestError("NotMetrics", "got an HTML page, not metrics; is it a login page?")
    if line.endswith(b"}") or not _METRIC_LINE.match(line):
        raise RequestError("NotMetrics", "the answer is not Prometheus text; check the path")


def _parse_line(line: str) -> list[Sample]:
    # Imported here, since the package loads an HTTP server, which would slow every other command.
    from prometheus_client.parser import text_string_to_metric_families

    try:
        families = text_string_to_metric_families(line)
        return [
            Sample(sample.name, sample.labels, float(sample.value))
            for metric in families
            for sample in metric.samples
        ]
    except (ValueError, IndexError, OverflowError):
        raise RequestError("NotMetrics", f"cannot parse the line {excerpt(line, 100)}") from None
