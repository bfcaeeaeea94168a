"""Reading a configuration file, and finding the line of a place in it."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pydantic
import yaml
from django.conf import settings

from assistant.configuration.mistakes import Mistake, Place
from assistant.configuration.schema import Configuration
from tools.sources.http.yaml_text import parse_yaml

_MESSAGES = {
    "missing": "This key is required.",
    "string_type": "Give text. Put it in quotes if it looks like a number, or true or false.",
    "bool_type": "Give true or false.",
    "int_type": "Give a whole number, without quotes or separators.",
    "list_type": "Give a list, such as [a, b].",
    "dict_type": "Give keys with values.",
    "model_type": "Give keys with values.",
}


class InvalidFile(Exception):
    """A configuration file that can't be applied. The message has a line for each mistake."""


class ConfigurationFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            text = _joined_surrogates(read_text(path))
            data = parse_yaml(text)
        except Mistake as error:
            raise InvalidFile(f"{path}: {error}") from None
        except ValueError as error:
            hint = " Indent with spaces, not tabs." if re.search(r"(?m)^ *\t", text) else ""
            raise InvalidFile(f"{path}: {error}.{hint}") from None
        except RecursionError:
            raise InvalidFile(f"{path}: It is nested too deeply.") from None
        self._root = yaml.compose(text, yaml.CSafeLoader)
        if repeats := list(_repeated_keys(self._root, ())):
            raise self.refusal(*repeats)
        try:
            self.content = Configuration.model_validate(data)
        except pydantic.ValidationError as error:
            raise self.refusal(*map(_mistake, error.errors())) from None

    def refusal(self, *mistakes: Mistake) -> InvalidFile:
        lines = [
            f"{self.path}:{self._line(mistake.place)}: {_dotted(mistake.place)}{mistake}"
            for mistake in mistakes
        ]
        return InvalidFile("\n".join(lines))

    def _line(self, place: Place) -> int:
        """The line number of a path of keys in the file, or else of its nearest ancestor that
        exists.
        """
        node, line = self._root, 0
        for step in place:
            if not (found := [child for child in _children(node) if child[0] == step]):
                break
            _, line, node = found[-1]
        return line + 1


def read_text(path: Path) -> str:
    limit = settings.TOOLCRIB_MAX_EXPANDED_CHARACTERS
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(limit + 1)
    except OSError as error:
        raise Mistake(f"It can't be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise Mistake("It is not UTF-8 text.") from None
    if len(text) > limit:
        raise Mistake(f"It is over {limit:,} characters (TOOLCRIB_MAX_EXPANDED_CHARACTERS).")
    return text


def _joined_surrogates(text: str) -> str:
    """Replace JSON's surrogate pairs with their characters, since libyaml refuses the pairs."""
    if not re.match(r'{\s*"', text):
        return text
    escapes = r"\\\\|(\\ud[89ab][\da-f]{2}\\ud[c-f][\da-f]{2})"
    return re.sub(escapes, lambda m: json.loads(f'"{m[1]}"') if m[1] else m[0], text)


def _children(node: yaml.Node | None) -> list[tuple[str | int, int, yaml.Node]]:
    """The key or index, line number and node of each child of a YAML node."""
    if isinstance(node, yaml.MappingNode):
        return [(key.value, key.start_mark.line, value) for key, value in node.value]
    if isinstance(node, yaml.SequenceNode):
        return [(n, item.start_mark.line, item) for n, item in enumerate(node.value)]
    return []


def _repeated_keys(node: yaml.Node | None, place: Place) -> Iterator[Mistake]:
    """Yield a Mistake for each duplicate key under a YAML node. Parsers silently keep the last."""
    lines: dict[str | int, int] = {}
    for step, line, child in _children(node):
        if step in lines:
            yield Mistake(f"This key is on line {lines[step] + 1} too.", *place, step)
        lines[step] = line
        yield from _repeated_keys(child, (*place, step))


def _mistake(error: Any) -> Mistake:
    """Convert a pydantic error to a Mistake, without quoting the value, which may be a secret."""
    if error["type"] == "value_error":
        message, *inner = error["ctx"]["error"].args
        return Mistake(message, *error["loc"], *inner)
    return Mistake(_MESSAGES.get(error["type"], f"{error['msg']}."), *error["loc"])


def _dotted(place: Place) -> str:
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)
    return f"{path.removeprefix('.')}: " if path else ""
