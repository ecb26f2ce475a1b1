"""From the source flags to SourceOptions, and back."""

import re
from typing import Any

from kstale.cluster.metrics.addresses import Authentication
from kstale.cluster.metrics.sources import SourceOptions
from kstale.model.support.errors import UsageError
from kstale.model.support.wording import public_url


def source_options(flags: dict[str, Any]) -> SourceOptions:

    headers = {}
    for header in flags["metrics_header"] or ():
        # The value may be a secret, so the message does not repeat it.
        if not (match := re.fullmatch(r"([\w!#$%&'*+.^`|~-]+):([ -~]*)", header, re.ASCII)):
            raise UsageError("--metrics-header: write it as 'Name: value', in ASCII on one line")
        headers[match[1].title()] = match[2].strip()
    if flags["metrics_token_file"] and flags["metrics_use_kubeconfig"]:
        raise UsageError("pass --metrics-token-file or --metrics-use-kubeconfig, not both")
    authentication = Authentication(
        flags["metrics_token_file"],
        flags["metrics_ca"],
        flags["metrics_insecure"],
        headers,
        flags["metrics_use_kubeconfig"],
    )
    urls, pods, matchers = (tuple(flags[name] or ()) for name in ("metrics_url", "pod", "match"))
    return SourceOptions(urls, pods, flags["prometheus"], matchers, authentication)


def source_words(flags: dict[str, Any]) -> list[str]:
    """Return the source flags as words for a suggested command, without any secret."""
    words = []
    for name in (
        "metrics_url",
        "pod",
        "prometheus",
        "match",
        "metrics_token_file",
        "metrics_ca",
    ):
        given = flags[name] or []
        for value in [given] if isinstance(given, str) else given:
            words += [
                f"--{name.replace('_', '-')}",
                public_url(value) if "://" in value else value,
            ]
    switches = ("metrics_insecure", "metrics_use_kubeconfig")
    return words + [f"--{name.replace('_', '-')}" for name in switches if flags[name]]
