"""Computing the numbers of a Word document's lists, which the file stores only as rules."""

import re
from collections import defaultdict
from typing import Any

ROMAN_DIGITS = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")


def attribute(element: Any, name: str = "val") -> str:
    pairs = () if element is None else element.items()
    return next((value for key, value in pairs if key.endswith("}" + name)), "")


class Numbering:
    """Counts a Word document's list items. Call `label` once for each paragraph, in order."""

    def __init__(self, numbering: Any, styles: Any) -> None:
        self._rules = _children_by_attribute(numbering, "abstractNum", "abstractNumId")
        self._lists = _children_by_attribute(numbering, "num", "numId")
        self._styles = _children_by_attribute(styles, "style", "styleId")
        self._counts: dict[str, dict[int, int]] = defaultdict(dict)  # By rule, then by level.
        self._restarted: set[tuple[str, int]] = set()

    def label(self, paragraph: Any) -> str:
        """Return the paragraph's list number or bullet, such as "2.1 ", and advance the count."""
        list_id, depth = (
            self._setting(paragraph, "numId"),
            int(self._setting(paragraph, "ilvl") or 0),
        )
        if list_id not in self._lists:
            return ""
        rule_id = attribute(self._lists[list_id].find("{*}abstractNumId"))
        levels = _children_by_attribute(self._rules.get(rule_id), "lvl", "ilvl")

        def of(level: int, name: str) -> str:
            return attribute(levels[str(level)].find("{*}" + name)) if str(level) in levels else ""

        def number(level: int) -> str:
            return _format_number(
                counts.get(level, int(of(level, "start") or 0)), of(level, "numFmt")
            )

        counts = {level: n for level, n in self._counts[rule_id].items() if level <= depth}
        start = self._restart(list_id, depth)
        if start or depth not in counts:
            counts[depth] = int(start or of(depth, "start") or 0)
        else:
            counts[depth] += 1
        self._counts[rule_id] = counts
        if of(depth, "numFmt") in ("bullet", ""):
            return "  " * depth + "- "
        return re.sub(r"%(\d)", lambda mark: number(int(mark[1]) - 1), of(depth, "lvlText")) + " "

    def _setting(self, paragraph: Any, name: str) -> str:
        """Return a numbering property of a paragraph, falling back on its style and base styles."""
        holder, style = paragraph, attribute(paragraph.find("{*}pPr/{*}pStyle"))
        for _ in range(10):
            value = attribute(holder.find("{*}pPr/{*}numPr/{*}" + name))
            if value or (holder := self._styles.get(style)) is None:
                return value
            style = attribute(holder.find("{*}basedOn"))
        return ""

    def _restart(self, list_id: str, depth: int) -> str:
        """Return a list level's start override the first time it is asked for, and "" otherwise."""
        override = _children_by_attribute(self._lists[list_id], "lvlOverride", "ilvl").get(
            str(depth)
        )
        if override is None or (list_id, depth) in self._restarted:
            return ""
        self._restarted.add((list_id, depth))
        return attribute(override.find("{*}startOverride"))


def _children_by_attribute(parent: Any, tag: str, key: str) -> dict[str, Any]:
    children = () if parent is None else parent.iterchildren("{*}" + tag)
    return {attribute(child, key): child for child in children}


def _format_number(number: int, form: str) -> str:
    if form.endswith("Letter") and 0 < number < 200:
        text = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    elif form.endswith("Roman") and 0 < number < 100:
        text = ROMAN_DIGITS[number // 10].translate(str.maketrans("ivx", "xlc"))
        text += ROMAN_DIGITS[number % 10]
    else:
        text = str(number)
    return text.upper() if form.startswith("upper") else text
