"""What to do instead, for the flags of kubectl that kstale lacks."""

_LABELS = "kstale does not print labels. Select by them with -l"
_WATCH = "The commands lag and finalizers take --watch"
_TEMPLATE = "Use -o jsonpath=TEMPLATE"
_KUSTOMIZE = "Render it first:\n  kubectl kustomize DIR | kstale delete -f -"
_GRACE = (
    "kstale never cuts a grace period short, as that can leave two copies of a Pod running. "
    "To see what holds one:\n  kstale finalizers pod/NAME"
)
_KUBECONFIG = "Set it in the kubeconfig, where kstale reads it"
_LOGS = "kstale prints no log of its own. -v shows each request"

_ANYWHERE = {
    "--field-selector": "Select by label with -l, or filter the report with -o jsonpath=",
    "--sort-by": "Print -o custom-columns= with --no-headers, and pipe that to sort",
    "--show-labels": _LABELS,
    "--label-columns": _LABELS,
    "-L": _LABELS,
    "--show-kind": "kstale always prints the type",
    "--show-managed-fields": "kstale prints reports. For an object, use kubectl get",
    "--subresource": "For what a status says:\n  kstale why TYPE/NAME",
    "--raw": "Use kubectl for a raw request",
    "--server-print": "kstale always makes its own tables",
    "--chunk-size": "kstale always reads lists in pages, and sizes them itself",
    "--cache-dir": "kstale keeps no cache",
    "--watch-only": _WATCH,
    "--output-watch-events": _WATCH,
    "--template": _TEMPLATE,
    "--allow-missing-template-keys": "A missing field is always allowed, and prints nothing",
    "--kustomize": _KUSTOMIZE,
    "-k": _KUSTOMIZE,
    "--grace-period": _GRACE,
    "--now": _GRACE,
    "--interactive": "kstale always asks before a write, unless you pass --yes",
    "-i": "kstale always asks before a write, unless you pass --yes",
    "--kuberc": "Set KUBERC=FILE in the environment",
    "--username": _KUBECONFIG,
    "--password": _KUBECONFIG,
    "--as-user-extra": _KUBECONFIG,
    "--disable-compression": _KUBECONFIG,
    "--match-server-version": "kstale works with any server version",
    "--warnings-as-errors": "To refuse at any risk or gap, use delete --strict",
    "--log-flush-frequency": _LOGS,
    "--vmodule": _LOGS,
    "--profile": "kstale has no profiler. -v shows each request",
    "--profile-output": "kstale has no profiler. -v shows each request",
}
_ONE_NAMESPACE = "It works in one namespace at a time. Pass -n"
_BY_COMMAND = {
    "delete": {
        "--force": "To skip the question, pass --yes. For what will not go:\n  kstale finalizers",
        "-A": _ONE_NAMESPACE,
        "--all-namespaces": _ONE_NAMESPACE,
    },
    "version": {"--client": "It prints only its own version, and asks no server"},
    **{
        command: dict.fromkeys(("-A", "--all-namespaces"), "It always looks at the whole cluster")
        for command in ("lag", "routes", "controllers")
    },
}


def hint_for(flag: str, command: str) -> str | None:
    hint = _BY_COMMAND.get(command, {}).get(flag) or _ANYWHERE.get(flag)
    # No full stop after a command to copy.
    return hint if hint is None or "\n" in hint else f"{hint}."
