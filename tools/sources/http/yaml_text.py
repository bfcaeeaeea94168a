"""Parsing YAML as OpenAPI defines it: JSON's types only, so `NO`, `12:30` and dates stay text."""

import re
from typing import Any

import yaml
from django.conf import settings

MAX_DEPTH = 200  # libyaml's composer recurses in C, where running out of stack ends the process.
NODE_CHARACTERS = 10  # What a value counts for besides its text, since each takes time to visit.


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        self.flatten_mapping(node)
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise ValueError(f"the key on line {key.start_mark.line + 1} is not text")
        return {key.value: self.construct_object(value, deep) for key, value in node.value}


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(rf"({_pattern})\Z"), None)
for _tag in ("timestamp", "binary", "merge"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: str(node.value))


def parse_yaml(text: str) -> Any:
    try:
        _check_expansion(text)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ValueError(f"invalid YAML{line}: {error.problem}") from None
    except (yaml.YAMLError, KeyError) as error:
        raise ValueError(f"invalid YAML: {' '.join(str(error).split())}") from None


def _check_expansion(text: str) -> None:
    """Raise if the YAML nests too deeply or its aliases would expand past the size limit."""
    limit = settings.TOOLCRIB_MAX_EXPANDED_CHARACTERS
    total = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = len(event.value) + NODE_CHARACTERS
            total += sizes[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            sizes[event.anchor] = limit  # An alias inside its own anchor never ends.
            opened.append((event.anchor, total))
            total += NODE_CHARACTERS
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = total - before
        elif isinstance(event, yaml.AliasEvent):
            total += sizes.get(event.anchor, 0)
        if len(opened) > MAX_DEPTH:
            raise RecursionError
        if total > limit:
            setting = "TOOLCRIB_MAX_EXPANDED_CHARACTERS"
            raise ValueError(f"its aliases expand past the limit of {limit:,} ({setting})")
