"""The command line's habits that need no cluster."""

import contextlib
import re
import subprocess
import sys

import pytest
from hypothesis import given, strategies

from kstale.cli.app import root_command
from kstale.cli.parsing.kubectl_flags import read_command_line
from kstale.model.support.errors import UsageError
from kstale.output.jsonpath import CustomColumns, Template
from tests.manual.generate import ROOT, generated_files
from tests.sandbox.running import Kstale
from tests.sandbox.servers import Server

COMMANDS = [
    "",
    "lag",
    "routes",
    "finalizers",
    "owners",
    "owners tree",
    "owners check",
    "delete",
    "doctor",
    "controllers",
    "why",
    "wait",
    "history",
    "restore",
    "snapshot",
    "completion",
    "version",
]


@pytest.fixture
def kstale(tmp_path):
    return Kstale(tmp_path)


@pytest.mark.parametrize(
    ("typed", "parsed"),
    [
        ("-n shop owners -ojson tree", "owners tree -n shop -o json"),
        ("--context lag lag -o=json", "lag --context lag -o json"),
        ("delete a/b --dry-run=server --wait=false", "delete --dry-run --no-wait -- a/b"),
        ("delete --cascade a/b --dry-run=none --yes=false", "delete --cascade background -- a/b"),
        ("finalizers -Av -lapp=a", "finalizers -A -v -l app=a"),
        ("delete -y --yes=false --dry-run=none --dry-run", "delete --dry-run"),
        ("delete --wait=false --wait --no-wait=false", "delete --wait"),
        ("finalizers -Av --all-namespaces=false -v=0", "finalizers"),
        ("lag -v 6", "lag -v"),
        ("help lag", "lag --help"),
    ],
)
def test_kubectls_spellings_are_understood(typed, parsed):
    assert read_command_line(root_command(), typed.split()).words() == parsed.split()


@pytest.mark.parametrize("command", COMMANDS)
def test_every_help_page_has_examples(kstale, command):
    result = kstale(*command.split(), "-h")
    assert result.code == 0 and re.search(r"Examples:\n(.*\n)*?.*kstale ", result.out)
    assert max(map(len, result.out.splitlines())) <= 80


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("lga", "lag"),
        ("lag --threshold 5", "not a duration"),
        ("lag --threshold 0s", "more than 0"),
        ("lag -o name", "not one of"),
        ("lag --tokn=hunter2", "--token"),
        ("lag --metrics-header hunter2", "Name: value"),
        ("lag -n", "needs a value"),
        ("delete pod", "type and a name"),
        ("delete pod/a --dry-run=maybe", "client, server, none"),
        ("delete pod/a --cascade=sideways", "not one of"),
        ("delete pod/a", "--yes"),
        ("finalizers --force --patch", "one named object"),
        ("finalizers cm/a cm/b --force --patch -y", "one named object"),
        ("finalizers -w --patch -y", "does not go with"),
        ("finalizers cm/a -l a=b", "not both"),
        ("controllers deploy/web", "one type"),
        ("owners tree --depth -1", "number of levels"),
        ("completion tcsh", "not one of"),
        ("delete pod/a --grace-period=0 -y", "never cuts a grace period"),
        ("delete -k overlays/prod", "kubectl kustomize"),
        ("delete pod/a --force", "pass --yes"),
        ("--password hunter2 lag", "in the kubeconfig"),
        ("finalizers --field-selector=a=b", "Select by label"),
        ("why pod/a -w", "It is a flag of doctor, lag and finalizers."),
        ("lag --depth=0", "It is a flag of owners tree."),
        ("owners check deploy", "no type or name"),
        ("doctor --tokn hunter2", "--token"),
        ("lag -A", "whole cluster"),
        ("lag -o go-template={{.}}", "use -o jsonpath="),
        ("lag -o jsonpath", "needs a template"),
    ],
)
def test_a_wrong_command_line_exits_2_and_says_why(kstale, words, message):
    result = kstale(*words.split())
    assert (result.code, result.out) == (2, "")
    assert message in result.err and "hunter2" not in result.err


@pytest.mark.parametrize(
    ("word", "heavy"), [("--help", {"curl_cffi", "ssl", "msgspec"}), ("doctor", set())]
)
def test_a_run_imports_only_what_it_needs(word, heavy):
    script = f"import sys, kstale.cli.main as m; m.run([{word!r}], 'kstale'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"kubernetes", "rich", "requests", "pydantic", "asyncio", *heavy} & {*loaded}


def test_completion_gives_up_quietly_on_a_dead_cluster(kstale):
    with Server(lambda exchange: exchange.hang()) as server:
        result = kstale("__complete", "delete", "-s", server.url, "pod/")
    assert (result.code, result.out, result.err) == (0, ":4\n", "")


def test_generated_files_are_current(kstale):
    assert {path: path.read_text() for path in generated_files()} == generated_files()
    assert kstale("completion", "powershell").out == (ROOT / "completions/kstale.ps1").read_text()


def test_the_journalled_command_line_has_no_credentials():
    typed = "lag --token=hunter2 -s me:hunter2@host:1 --metrics-header K:hunter2 --metrics-url http://h/m?k=hunter2"
    public = read_command_line(root_command(), typed.split()).public_words()
    assert (
        " ".join(public)
        == "lag --token REDACTED -s host:1 --metrics-header REDACTED --metrics-url http://h/m"
    )


def test_a_value_that_spells_a_command_hides_no_other(kstale):
    assert "finalizers  " in kstale("--context", "lag", "--help").out


def test_a_template_prints_text_from_the_cluster_as_text():
    document = {"items": [{"name": "a\x1b[31m\nb", "list": ["\x9b"]}]}
    template = Template(r'{.items[*].name}{"\n"}{.items[0].list}')
    assert template.render(document) == 'a\\x1b[31m\\nb\n["\\u009b"]'
    assert CustomColumns("N:name", headers=False).render(document) == "a\\x1b[31m\\nb\n"


@given(
    strategies.text("{}[]().*@$?\"'=,:\\ 01a-") | strategies.sampled_from(["{range .a}", "{end}"])
)
def test_any_template_is_printed_or_explained(text):
    with contextlib.suppress(UsageError):
        assert isinstance(Template(f"{{{text}}}").render({"a": [1, "b", {"a": None}]}), str)
