"""The markers and decorators of records."""

from msgspec import Struct

from kstale.client.credentials import Credential
from kstale.model.connection_options import ConnectionOptions
from kstale.model.support.structs import Internal, compared_without, public_fields


@compared_without("note")
class Line(Struct, frozen=True):
    text: str
    number: int = 0
    note: Internal[list[str]] = []


class LongLine(Line, frozen=True):
    width: Internal[int] = 0
    rest: str | None = None


def test_internal_fields_are_not_public_in_a_subclass_either():
    assert public_fields(LongLine) == ("text", "number", "rest")


def test_a_field_that_is_left_out_counts_neither_for_equality_nor_for_the_hash():
    plain, noted, other = Line("a"), Line("a", note=["b"]), Line("a", 1)
    assert (plain == noted, plain != noted, plain == other, plain != other) == (1, 0, 0, 1)
    assert len({plain, noted, other}) == 2


def test_a_repr_shows_no_secret():
    assert "hunter2" not in repr([Credential("Bearer hunter2"), ConnectionOptions(token="hunter2")])
