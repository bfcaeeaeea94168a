"""Writing configuration as YAML that reads well, and that any parser reads back the same."""

import re
from collections.abc import Iterator
from decimal import Decimal
from difflib import unified_diff
from typing import Any

import yaml


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    style = None
    if re.search("[\x85\u2028\u2029]", text):  # Line breaks to some parsers only.
        style = '"'
    elif "\n" in text:
        style = "|"
    elif re.fullmatch(r"[-+.\d][-+.\deE]*", text):  # 1e3 is a number since YAML 1.2.
        style = "'"
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


def _list(dumper: _Dumper, items: list[Any]) -> yaml.Node:
    is_short = all(not isinstance(item, dict | list) and " " not in str(item) for item in items)
    return dumper.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=is_short)


_Dumper.add_representer(str, _text)
_Dumper.add_representer(list, _list)
_Dumper.add_representer(Decimal, lambda dumper, n: dumper.represent_data(float(n)))


def to_yaml(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


def entry_name(entry: dict[str, Any]) -> str:
    key = next(key for key in ("name", "group", "user") if key in entry)
    return str(entry[key]) if key == "name" else f"{key} {entry[key]}"


def differences(before: dict[str, Any], after: dict[str, Any]) -> Iterator[str]:
    """Yield the lines of a diff between two exports, with a heading for each changed entry."""
    old, new = dict(_entries(before)), dict(_entries(after))
    for title in new | old:
        if repr(old.get(title)) != repr(new.get(title)):
            a, b = (
                to_yaml(side[title]).splitlines() if title in side else [] for side in (old, new)
            )
            yield f"{title}{'' if title in old else ' (new)'}"
            for line in list(unified_diff(a, b, n=2, lineterm=""))[3:]:
                yield "  ..." if line.startswith("@@") else f"{line[0]} {line[1:]}"


def _entries(export: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for section, value in export.items():
        if not isinstance(value, list):
            yield section, {section: value}
        elif isinstance(value[0], dict):  # A note tells of each new group or user.
            for entry in value:
                yield f"{section}: {entry_name(entry)}", entry
