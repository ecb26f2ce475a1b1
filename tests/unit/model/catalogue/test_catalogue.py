"""The built-in catalogue, and the user's own."""

import json
import tomllib

import msgspec
import pytest

from kstale.model import catalogue
from kstale.model.resources import CONFIG_MAPS, Resource
from kstale.model.support.errors import KstaleError
from tests.manual.generate import ROOT

ENTRY = '[[finalizers]]\nkeys = ["a.test/x"]\nhandler = "h"\nif_removed = "r"\n'


@pytest.fixture
def own():
    def forget():
        for cached in (catalogue.users_own, catalogue.look_up, catalogue.workload_names):
            cached.cache_clear()

    def save(text):
        catalogue.user_path().parent.mkdir(parents=True, exist_ok=True)
        catalogue.user_path().write_text(text)
        forget()

    yield save
    forget()


def test_every_key_finds_its_own_entry():
    entries = catalogue.built_in().finalizers
    assert entries and all(entry.keys for entry in entries)
    for entry in entries:
        kind = next(iter(entry.kinds), "X")
        resource = Resource(
            next(iter(entry.groups), "x.test"), "v1", f"{kind.lower()}s", kind, True
        )
        assert all(
            catalogue.look_up(key.replace("*", "x"), resource) is entry for key in entry.keys
        )


def test_every_entry_says_whether_it_was_checked():
    text = (ROOT / "kstale/model/catalogue/catalogue.toml").read_text()
    entries = [line for line in text.splitlines() if line.lstrip().startswith("{")]
    assert entries and all("checked = " in line for line in entries)


def test_format_1_opens_whole(own):
    text = (ROOT / "tests/release/catalogue-1.toml").read_text()
    own(text)
    entry = msgspec.to_builtins(catalogue.look_up("example.com/hold", CONFIG_MAPS))
    added_since = {"is_generic": False, "clean_up": ""}
    assert json.loads(json.dumps(entry)) == tomllib.loads(text)["finalizers"][0] | added_since
    assert len(catalogue.users_own().pauses) == 3


@pytest.mark.parametrize(("line", "guards"), [("", True), ("guards_data = false", False)])
def test_a_built_in_guard_is_lost_only_in_so_many_words(own, line, guards):
    own(ENTRY.replace("a.test/x", "longhorn.io") + line)
    entry = catalogue.look_up("longhorn.io", CONFIG_MAPS)
    assert (entry.handler, entry.guards_data) == ("h", guards)


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (ENTRY + ENTRY + "guard_data = true", 9, "unknown field `guard_data`"),
        (ENTRY + ENTRY + 'guards_data = "yes"', 9, "Expected `bool"),
        (ENTRY + "guards_data = yes\n" + ENTRY, 5, "not valid TOML"),
        (ENTRY + '[[finalizers]]\nkeys = ["b"]', 5, "missing required field `handler`"),
        (ENTRY.replace("/x", "/x "), 2, "keys"),
        (ENTRY.replace('["a.test/x"]', '"a.test/x"'), 2, "Expected `array`"),
        (ENTRY + "\n[[finalizer]]\n", 6, "unknown field `finalizer`"),
        (ENTRY + '[[pauses]]\nchecked = "no"', 5, "exactly one"),
        ("\nversion = 2", 2, "version"),
        (
            'finalizers = [\n{keys = ["a"], handler = "h", if_removed = "r"},\n{keys = []},\n]',
            3,
            "keys",
        ),
    ],
)
def test_a_mistake_names_its_line(own, text, line, message):
    own(text)
    with pytest.raises(KstaleError, match=rf"catalogue.toml, line {line}: .*{message}"):
        catalogue.users_own()


@pytest.mark.parametrize(
    ("key", "lines", "is_described"),
    [
        ("a.test/x", "guards_data = true", False),
        ("a.test/x", 'clean_up = "waits while it is in use"', True),
        ("a.test/x", 'also_deletes = "the bucket"', True),
        ("a.test/x", 'also_deletes = "the bucket"\nis_generic = true', False),
        ("in-use.crossplane.io", "", True),
        ("wrangler.cattle.io/cluster", "", False),
    ],
)
def test_only_an_entry_that_says_what_the_clean_up_does_describes_it(own, key, lines, is_described):
    own(ENTRY.replace("a.test/x", key) + lines)
    assert catalogue.look_up(key, CONFIG_MAPS).describes_clean_up == is_described


def test_no_built_in_entry_calls_a_clean_up_both_harmless_and_destructive():
    entries = catalogue.built_in().finalizers
    assert [entry.keys for entry in entries if entry.clean_up and entry.also_deletes] == []
