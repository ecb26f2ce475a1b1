"""PyYAML's safe loader, adjusted to read YAML as kubectl does, and with a limit on aliases."""

from collections.abc import Iterator
from typing import Any

import yaml
from yaml.composer import Composer

# A few lines of aliases can expand to more than any memory holds.
_MOST_ALIASED = 1_000_000
_TYPED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float")}


class Refused(Exception):
    """The loader rejects the text. The arguments are the line number and the reason."""


class PlacedMapping(dict[str, Any]):
    """A mapping that remembers its first line, and the first key that it had twice."""

    __slots__ = ("line", "repeated")

    def __init__(self, line: int) -> None:
        self.line = line
        self.repeated: tuple[str, int] | None = None


class Loader(yaml.CSafeLoader, Composer):
    """Parses in C, but composes in Python, since the C composer crashes on deep nesting."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        Composer.__init__(self)
        self.line = 1
        self._size = self._aliased = 0
        self._anchor_sizes: dict[str, int] = {}

    def documents(self) -> Iterator[yaml.Node]:
        while Composer.check_node(self):
            self._anchor_sizes = {}
            if node := Composer.get_node(self):
                yield node

    def compose_node(self, parent: Any, index: Any) -> Any:
        event: Any = self.peek_event()
        self.line, before = event.start_mark.line + 1, self._size
        self._size += 1 + len(getattr(event, "value", "")) // 100
        if event.anchor is None:
            return Composer.compose_node(self, parent, index)
        if isinstance(event, yaml.AliasEvent):
            self._count_alias(event.anchor)
            return Composer.compose_node(self, parent, index)
        # As in Go, an anchor can be redefined, and a value cannot contain itself.
        self.anchors.pop(event.anchor, None)
        self._anchor_sizes.pop(event.anchor, None)
        node = Composer.compose_node(self, parent, index)
        self._anchor_sizes[event.anchor] = self._size - before
        return node

    def _count_alias(self, anchor: str) -> None:
        if anchor not in self._anchor_sizes:
            raise Refused(self.line, "not valid YAML: an alias has no anchor")
        self._size += self._anchor_sizes[anchor]
        self._aliased += self._anchor_sizes[anchor]
        if self._aliased > _MOST_ALIASED:
            raise Refused(self.line, f"its aliases stand for more than {_MOST_ALIASED:,} values")

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        """Build only JSON's types. Times and 1:20 stay text, and other tags are ignored."""
        if isinstance(node, yaml.MappingNode):
            return self._construct_placed(node)
        if isinstance(node, yaml.SequenceNode):
            return [self.construct_object(each) for each in node.value]
        if node.tag not in _TYPED_TAGS or ":" in node.value:
            return node.value
        try:
            return self.yaml_constructors[node.tag](self, node)
        except (ValueError, LookupError):
            return node.value

    def _construct_placed(self, node: yaml.MappingNode) -> PlacedMapping:
        mapping, own = PlacedMapping(node.start_mark.line + 1), {key for key, _ in node.value}
        seen = set()
        self.flatten_mapping(node)
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise Refused(line, "a key is not text; is this a template?")
            if key in own:
                if key.value in seen and not mapping.repeated:
                    mapping.repeated = (key.value, line)
                seen.add(key.value)
            mapping[key.value] = self.construct_object(value)
        return mapping
