"""One thing that a user may or may not do, as a SelfSubjectAccessReview asks it."""

from typing import NamedTuple

from kstale.model.resources import Resource


class Right(NamedTuple):
    verb: str
    resource: Resource
    namespace: str | None
    name: str = ""
    subresource: str = ""

    def __str__(self) -> str:
        what = "/".join(filter(None, [self.resource.plural, self.subresource]))
        return f"{self.verb} {what}" + (f" in {self.namespace}" if self.namespace else "")
