"""Flags that several commands share."""

import functools
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from kstale.model.support.errors import UsageError

FORMATS = ("table", "wide", "json", "yaml")
CONNECTION, SOURCES = "Connection", "Metrics"

AllNamespaces = Annotated[
    bool,
    typer.Option(
        "-A", "--all-namespaces", help="Look in every namespace, and at cluster-scoped objects."
    ),
]
Yes = Annotated[bool, typer.Option("-y", "--yes", help="Do not ask. Required without a terminal.")]
DryRunFlag = Annotated[
    bool, typer.Option("--dry-run", help="Stop after a server-side dry run; change nothing.")
]
ProbeFlag = Annotated[
    bool,
    typer.Option(
        "--probe", help="Also time the built-in controllers, with seven short-lived objects."
    ),
]
SelectorFlag = Annotated[
    str | None,
    typer.Option("-l", "--selector", metavar="SELECTOR", help="Only objects with these labels."),
]
Objects = Annotated[list[str] | None, typer.Argument(metavar="[TYPE | TYPE/NAME...]")]
EveryFlag = Annotated[bool, typer.Option("--all", help="Every object of the type.")]
FilesFlag = Annotated[
    list[str] | None,
    typer.Option(
        "-f", "--filename", metavar="FILE", help="A manifest, a folder, or - for stdin. Repeatable."
    ),
]
RecursiveFlag = Annotated[bool, typer.Option("-R", "--recursive", help="Go into subfolders.")]
ReleaseFlag = Annotated[
    str | None, typer.Option("--release", metavar="NAME", help="The objects of a Helm release.")
]
LogsFlag = Annotated[
    bool,
    typer.Option(
        "--logs", help="Quote the controller's log, or a crashing Pod's. Logs can hold secrets."
    ),
]
IgnoreForbidden = Annotated[
    bool,
    typer.Option(
        "--ignore-forbidden",
        help="Name the types that you may not list, and do not exit 3 for them.",
    ),
]


def duration(flag: str, text: str) -> Any:
    return typer.Option(flag, metavar="DURATION", help=text)


def _flag(panel: str | None, kind: Any, names: str, metavar: str | None, text: str) -> Any:
    option = typer.Option(*names.split(), metavar=metavar, help=text, rich_help_panel=panel)
    return Annotated[kind, option]


_connection = functools.partial(_flag, CONNECTION)
_source = functools.partial(_flag, SOURCES)
_Text, _Texts = str | None, list[str] | None

CONNECTION_FLAGS = {
    "namespace": _connection(_Text, "-n --namespace", "NAME", "The namespace to work in."),
    "context": _connection(_Text, "--context", "NAME", "The kubeconfig context to use."),
    "kubeconfig": _connection(_Text, "--kubeconfig", "FILE", "The kubeconfig file to use."),
    "cluster": _connection(_Text, "--cluster", "NAME", "The kubeconfig cluster to use."),
    "user": _connection(_Text, "--user", "NAME", "The kubeconfig user to use."),
    "server": _connection(_Text, "-s --server", "URL", "The API server's address."),
    "token": _connection(_Text, "--token", "TOKEN", "A bearer token for the API server."),
    "as_user": _connection(_Text, "--as", "USER", "A user to impersonate."),
    "as_groups": _connection(_Texts, "--as-group", "GROUP", "A group to impersonate. Repeatable."),
    "as_uid": _connection(_Text, "--as-uid", "UID", "A UID to impersonate."),
    "certificate_authority": _connection(
        _Text, "--certificate-authority", "FILE", "The API server's CA."
    ),
    "client_certificate": _connection(
        _Text, "--client-certificate", "FILE", "A client certificate."
    ),
    "client_key": _connection(_Text, "--client-key", "FILE", "That certificate's key."),
    "tls_server_name": _connection(
        _Text, "--tls-server-name", "NAME", "The name to expect in the server's certificate."
    ),
    "insecure_skip_tls_verify": _connection(
        bool, "--insecure-skip-tls-verify", None, "Do not check the server's certificate."
    ),
    "request_timeout": _connection(
        _Text,
        "--request-timeout",
        "DURATION",
        "The limit for one request, retries included. Default 30s.",
    ),
    "verbose": _connection(bool, "-v --verbose", None, "Print requests and decisions on stderr."),
}
SOURCE_FLAGS = {
    "metrics_url": _source(_Texts, "--metrics-url", "URL", "Scrape this endpoint. Repeatable."),
    "pod": _source(
        _Texts,
        "--pod",
        "NS/NAME[:PORT]",
        "Scrape a pod through a port-forward. NS/deploy/NAME picks the leader. Repeatable.",
    ),
    "prometheus": _source(
        _Text,
        "--prometheus",
        "URL",
        "Query Prometheus. NS/SERVICE:PORT goes through the API server.",
    ),
    "match": _source(
        _Texts, "--match", "MATCHER", 'Narrow the Prometheus series, as in cluster="a".'
    ),
    "metrics_token_file": _source(
        _Text, "--metrics-token-file", "FILE", "A bearer token for the sources."
    ),
    "metrics_ca": _source(_Text, "--metrics-ca", "FILE", "The CA of the sources."),
    "metrics_insecure": _source(
        bool, "--metrics-insecure", None, "Do not check the sources' certificates."
    ),
    "metrics_header": _source(
        _Texts, "--metrics-header", "'K: V'", "A header for the sources. Repeatable."
    ),
    "metrics_use_kubeconfig": _source(
        bool,
        "--metrics-use-kubeconfig",
        None,
        "Send your kubeconfig's credentials to the sources you name.",
    ),
}
DUMP_FLAG = _flag(None, _Text, "--from", "FILE", "Read a snapshot or a dump, and no cluster.")


NO_HEADERS_FLAG = _flag(None, bool, "--no-headers", None, "Print only a table's rows on stdout.")


def output_flag(formats: Sequence[str]) -> Any:
    text = "The output format. Also jsonpath=TEMPLATE and custom-columns=SPEC."
    return _flag(None, str, "-o --output", "|".join(formats), text)


def choice(flag: str, value: str, choices: Sequence[str]) -> str:
    if value.lower() not in choices:
        raise UsageError(f"{flag}: {value!r} is not one of {', '.join(choices)}")
    return value.lower()
