"""Decoding JSON into the few fields that are needed."""

from typing import TypeVar

import msgspec

from kstale.model.failures import RequestError
from kstale.model.support.wording import excerpt

T = TypeVar("T")


class Shape(msgspec.Struct, rename="camel", frozen=True, gc=False):
    """The few fields to decode from a JSON object. The rest is never held in memory."""


def decode_json(data: bytes | msgspec.Raw, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=shape)
    except RecursionError:
        raise RequestError("TooDeep", "an object is nested too deeply to be decoded") from None
    except (ValueError, msgspec.DecodeError) as error:
        problem = f"the answer is not the Kubernetes JSON that was expected ({excerpt(str(error))})"
        raise RequestError("Malformed", problem) from None
