"""From the connection flags to ConnectionOptions."""

import re
from typing import Any

from kstale.cli.parsing.flags import CONNECTION_FLAGS
from kstale.model.connection_options import ConnectionOptions
from kstale.model.support.durations import parse_duration
from kstale.model.support.errors import UsageError


def connection_options(flags: dict[str, Any], *, interactive: bool = True) -> ConnectionOptions:
    given = {
        name: flags[name] for name in CONNECTION_FLAGS if flags.get(name) and name != "verbose"
    }
    given["as_groups"] = tuple(given.get("as_groups", ()))
    if timeout := given.get("request_timeout"):
        # kubectl takes a bare number as seconds.
        text = f"{timeout}s" if timeout.isdecimal() else timeout
        given["request_timeout"] = parse_duration(text, "--request-timeout")
    if not re.fullmatch("[a-z0-9]([-a-z0-9]*[a-z0-9])?", given.get("namespace", "default")):
        raise UsageError(f"-n: {given['namespace']!r} cannot be the name of a namespace")
    return ConnectionOptions(**given, interactive=interactive)
