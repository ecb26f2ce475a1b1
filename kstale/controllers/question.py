"""What is asked about a controller. Objects that ask the same share one answer."""

from dataclasses import dataclass

from kstale.cluster.view import View
from kstale.model import shapes
from kstale.model.objects import Object
from kstale.model.resources import VOLUMES, Resource


@dataclass(frozen=True)
class Question:
    """Who removes this finalizer from this type, here? With no finalizer: who serves the type?"""

    resource: Resource
    namespace: str | None = None
    key: str = ""
    managers: tuple[str, ...] = ()
    """The field managers that added the finalizer to an object that another one created."""
    driver: str = ""
    authors: tuple[str, ...] = ()
    """The managers that created the object with the finalizer, perhaps for another to remove."""

    def __str__(self) -> str:
        subject = f"{self.key} on {self.resource.name}" if self.key else self.resource.name
        return f"{subject} in {self.namespace}" if self.namespace else subject


def question_about(view: View, target: Object, key: str) -> Question:
    managers = tuple(each for each in target.managers_of(key) if each not in target.authors)
    driver = ""
    if target.resource == VOLUMES:
        volume = view.body(VOLUMES, shapes.PersistentVolume, None, target.name)
        if isinstance(volume, shapes.PersistentVolume) and volume.spec.csi:
            driver = volume.spec.csi.driver
    authors = tuple(each for each in target.managers_of(key) if each in target.authors)
    return Question(target.resource, target.namespace, key, managers, driver, authors)
