"""Writing YAML that every parser reads the same way."""

import re
from typing import Any

import yaml

# YAML 1.1 and 1.2 readers differ on which plain words are numbers, times, booleans or null.
# Every such word begins with something other than a letter, or is one of these.
_RETYPED = {"y", "n", "yes", "no", "on", "off", "true", "false", "null", "nan", "inf", "infinity"}
# PyYAML recurses several frames for each level.
DEEPEST_YAML = 150


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    pass


def _represent_text(dumper: Any, text: str) -> Any:
    plain = re.match("[A-Za-z/]", text) and text.lower() not in _RETYPED
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style=None if plain else '"')


_Dumper.add_representer(str, _represent_text)
_Dumper.add_multi_representer(dict, yaml.SafeDumper.represent_dict)


def dump_yaml(document: Any) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=1_000_000)


def depth_of(document: Any) -> int:
    depth, level = 0, [document]
    while level:
        depth += 1
        nested = (
            v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list)
        )
        level = [item for items in nested for item in items]
    return depth
