"""Reading the YAML that kubectl prints, which may be huge, or several lists in one file."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import yaml

from kstale.model.support.yaml_loader import Loader

_ITEMS_BETWEEN_NEWS = 200


class ListLoader(Loader):
    """Converts each item of a List to JSON as soon as it is parsed.

    To save memory, only one item at a time exists as a tree of YAML nodes.
    """

    def __init__(self, text: str, advance: Callable[[float], None]) -> None:
        super().__init__(text)
        self._length, self._advance = len(text), advance
        self._depth = 0
        self._top_key: str | None = None

    def documents(self) -> Iterator[yaml.Node]:
        """Yield the documents, starting a new one wherever a top-level key repeats.

        `kubectl get >> FILE` puts no --- between the lists.
        """
        for node in super().documents():
            if isinstance(node, yaml.MappingNode):
                yield from _parted(node)
            else:
                yield node

    def compose_sequence_node(self, anchor: Any) -> Any:
        self._depth += 1
        node = super().compose_sequence_node(anchor)
        self._depth -= 1
        return node

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self._depth == 0 and isinstance(index, yaml.Node):
            self._top_key = index.value
        node = super().compose_node(parent, index)
        is_an_item = self._depth == 1 and isinstance(index, int) and self._top_key == "items"
        if not is_an_item:
            return node
        if index % _ITEMS_BETWEEN_NEWS == 0:
            self._advance(node.end_mark.index / self._length)
        data = msgspec.Raw(msgspec.json.encode(self.construct_object(node)))
        return yaml.ScalarNode("!json", data, node.start_mark, node.end_mark)


def _parted(node: yaml.MappingNode) -> Iterator[yaml.MappingNode]:
    pairs: dict[str, Any] = {}
    for key, value in node.value:
        if str(key.value) in pairs:
            yield yaml.MappingNode(node.tag, list(pairs.values()), node.start_mark)
            pairs = {}
        pairs[str(key.value)] = (key, value)
    yield yaml.MappingNode(node.tag, list(pairs.values()), node.start_mark)
