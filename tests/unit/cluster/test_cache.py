"""How much the View's cache asks for."""

import msgspec
import pytest
from msgspec.structs import replace

from kstale.cluster.cache import FEW_IN_A_ROW
from kstale.diagnose.owners.trees import StatusBody
from kstale.model.documents import Document, loosely
from kstale.model.gaps import MISSING, Gap, Unreadable
from kstale.model.objects import Object
from kstale.model.resources import CONFIG_MAPS
from tests.unit.in_memory import WIDGETS, body, view_of

PLACES = [f"team-{number}" for number in range(10)]


def recording(view):
    """The namespace of each list that the View makes from now on."""
    asked, list_them = [], view._reader.list

    def record(resource, shape, namespace=None, selector=None):
        asked.append(namespace)
        return list_them(resource, shape, namespace, selector)

    view._reader.list = record
    return asked


@pytest.mark.parametrize(
    "ask",
    [
        lambda view, place: view.objects(CONFIG_MAPS, place),
        lambda view, place: view.need(CONFIG_MAPS, Document, place),
    ],
    ids=["metadata", "bodies"],
)
def test_after_a_few_namespaces_one_list_serves_the_rest(ask):
    view = view_of(*(body("ConfigMap", place, namespace=place) for place in PLACES))
    asked = recording(view)
    assert [len(ask(view.with_own_gaps(), place)) for place in PLACES * 2] == [1] * 20
    assert asked == [*PLACES[:FEW_IN_A_ROW], None]


def test_a_list_that_fails_is_a_gap_whether_it_was_needed_or_not():
    view = view_of(unreadable=[CONFIG_MAPS])
    needing, hoping = view.with_own_gaps(), view.with_own_gaps()
    with pytest.raises(Unreadable):
        needing.need(CONFIG_MAPS, Document)
    assert hoping.maybe(CONFIG_MAPS, Document) == []
    assert (len(needing.gaps), len(hoping.gaps), view.gaps) == (1, 1, [])


def test_an_object_can_be_read_though_the_bodies_of_its_type_cannot_be_listed():
    view = view_of(body("Widget", "w"))
    list_them, too_large = view._reader.list, Gap(WIDGETS.name, "shop", "TooLarge", "")
    view._reader.list = lambda r, shape, *rest: (
        too_large if shape is not Object else list_them(r, shape, *rest)
    )
    view.expect_bodies([WIDGETS], StatusBody)
    assert view.load([WIDGETS], "shop") == []
    assert isinstance(view.body(WIDGETS, StatusBody, "shop", "w"), StatusBody)


def test_one_list_serves_a_scan_and_the_bodies_that_another_thread_asks_for():
    view = view_of(body("Widget", "w"))
    asked = recording(view)
    view.expect_bodies([WIDGETS], Document, everywhere=True)
    (document,) = view.for_another_thread().need(WIDGETS, Document)
    (found,) = view.objects(WIDGETS)
    assert (document.metadata.name, found.name, asked) == ("w", "w", [None])


def test_a_scan_goes_on_where_the_bodies_of_all_namespaces_are_too_much():
    view = view_of(body("Widget", "w"))
    list_them, timeout = view._reader.list, Gap(WIDGETS.name, None, "Timeout", "")
    view._reader.list = lambda r, shape, *rest: (
        list_them(r, shape, *rest) if shape is Object else timeout
    )
    view.expect_bodies([WIDGETS], Document, everywhere=True)
    assert [found.name for found in view.objects(WIDGETS)] == ["w"]


def test_a_list_can_be_had_undecoded():
    (raw,) = view_of(body("Widget", "w")).select(WIDGETS, msgspec.Raw, "shop", None)
    assert loosely(raw)["metadata"]["name"] == "w"


def test_an_object_has_its_type_as_discovery_describes_it():
    as_a_constant = replace(WIDGETS, status_subresource=False)
    found = view_of(body("Widget", "w")).object(as_a_constant, "shop", "w")
    assert found.resource.status_subresource


def test_many_missing_objects_take_one_list_and_not_a_request_each():
    view = view_of(body("ConfigMap", "there"))
    asked, get, gets = recording(view), view._reader.get, []
    view._reader.get = lambda *arguments: gets.append(arguments) or get(*arguments)
    assert {view.object(CONFIG_MAPS, "shop", f"lost-{n}") for n in range(100)} == {MISSING}
    assert view.object(CONFIG_MAPS, "shop", "there").name == "there"
    assert (asked, len(gets)) == (["shop"], 11)
