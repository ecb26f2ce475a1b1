"""Reading YAML and JSON documents as kubectl takes them. An error never quotes the text."""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from kstale.model.support.errors import KstaleError
from kstale.model.support.yaml_loader import Loader, Refused


class TextError(KstaleError):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")
        self.line = line


def read_documents(text: str) -> Iterator[tuple[int, Any]]:
    """Yield each non-empty YAML or JSON document with its first line, or raise TextError."""
    return _json_documents(text) if is_json(text) else read_yaml(text)


def is_json(text: str) -> bool:
    # YAML in flow style begins with a brace too, but does not quote its first key.
    return bool(re.match(r'\s*(\[\s*)?\{\s*["}]', text)) and not re.search("(?m)^---", text)


def _json_documents(text: str) -> Iterator[tuple[int, Any]]:
    decoder, value_start = json.JSONDecoder(), re.compile(r"\S")
    position, counted, line = 0, 0, 1
    while found := value_start.search(text, position):
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        try:
            value, position = decoder.raw_decode(text, found.start())
        except json.JSONDecodeError as error:
            raise TextError(
                error.lineno, f"not valid JSON: {error.msg.removesuffix(' at')}"
            ) from None
        except (RecursionError, ValueError):
            raise TextError(line, "it is nested too deeply, or has an endless number") from None
        yield line, value


def read_yaml(text: str, loader: Loader | None = None) -> Iterator[tuple[int, Any]]:
    """Yield each non-empty YAML document with the number of its first line.

    To use a subclass of Loader, pass one that was built from the same text.
    """
    loader = loader or Loader(text)
    try:
        for node in loader.documents():
            if (document := loader.construct_document(node)) is not None:
                yield node.start_mark.line + 1, document
    except Refused as error:
        raise TextError(*error.args) from None
    except RecursionError:
        raise TextError(loader.line, "it is nested too deeply") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise TextError(line, f"not valid YAML: {error.problem}") from None
    except yaml.YAMLError as error:
        line = text.encode()[: getattr(error, "position", 0)].count(b"\n") + 1
        raise TextError(line, "not valid YAML: it holds a control character") from None
