"""Writing a Word equation on one line, with brackets wherever its layout showed grouping."""

import re
from collections.abc import Callable
from typing import Any

from tools.extraction.readers.numbering import attribute

STRUCTURES = {"f", "rad", "nary", "d", "func", "acc", "bar", "groupChr", "m", "mr", "eqArr"}
STRUCTURES |= {"sSup", "sSub", "sSubSup", "sPre", "limLow", "limUpp", "phant"}
# A number, a letter with any accents, or one bracketed group.
_ATOM = re.compile(r"\d+(\.\d+)?|\S[\u0300-\u036f\u20d0-\u20ff]*|[(\[][^()\[\]]*[)\]]")
_OPERATORS = tuple("=+-−<>≤≥≠≈±,;")


def structure_text(element: Any, text_of: Callable[[Any], str]) -> str:
    """Write a Word equation element, such as a fraction or a root, as plain text.

    `text_of` gives the text inside a child element.
    """
    tag = element.tag.rpartition("}")[2]

    def part(name: str) -> str:
        return "".join(map(text_of, element.iterchildren("{*}" + name)))

    def script(mark: str, name: str) -> str:
        return f"{mark}({text})" if (text := part(name)) else ""

    def option(name: str, default: str = "") -> str:
        found = element.find(f"{{*}}{tag}Pr/{{*}}{name}")
        return default if found is None else attribute(found)

    def joined(separator: str, name: str = "e") -> str:
        return separator.join(map(text_of, element.iterchildren("{*}" + name)))

    match tag:
        case "f" if option("type") == "noBar":
            return f"binomial({part('num')}, {part('den')})"
        case "f":
            fraction = f"({part('num')})/({part('den')})"
            return f"({fraction})" if _touches_a_factor(element) else fraction
        case "sSup" | "sSub" | "sSubSup":
            return _base(element, part("e")) + script("_", "sub") + script("^", "sup")
        case "sPre":
            return "{}" + script("_", "sub") + script("^", "sup") + _grouped(part("e"))
        case "limLow" | "limUpp":
            return _base(element, part("e")) + script("_" if tag == "limLow" else "^", "lim")
        case "rad":
            return f"root({n}, {part('e')})" if (n := part("deg")) else f"√({part('e')})"
        case "nary":
            return f"{option('chr', '∫')}{script('_', 'sub')}{script('^', 'sup')} ({part('e')})"
        case "d":
            return option("begChr", "(") + joined(option("sepChr", "|")) + option("endChr", ")")
        case "func":
            argument = part("e")
            return part("fName") + (argument if _is_bracketed(argument) else f"({argument})")
        case "acc":
            return _grouped(part("e")) + option("chr", "\N{COMBINING CIRCUMFLEX ACCENT}")
        case "bar":
            return f"{'overline' if option('pos') == 'top' else 'underline'}({part('e')})"
        case "groupChr":
            return f"{option('chr', '⏟')}({part('e')})"
        case "m":
            return "".join(structure_text(row, text_of) for row in element.iterchildren("{*}mr"))
        case "mr":
            return f"[{joined(', ')}]"
        case "eqArr":
            return joined("; ")
    return "" if option("show") in ("0", "false", "off") else part("e")  # A phantom.


def _base(element: Any, text: str) -> str:
    """Bracket the base of a power or index, unless it is one symbol or a function's name."""
    return text if element.getparent().tag.endswith("}fName") else _grouped(text)


def _grouped(text: str) -> str:
    return text if not text or _ATOM.fullmatch(text) or _is_bracketed(text) else f"({text})"


def _is_bracketed(text: str) -> bool:
    """Return whether the text's first bracket is closed by its last character."""
    depth = 0
    for position, character in enumerate(text, 1):
        depth += (character in "([") - (character in ")]")
        if depth <= 0:
            return position == len(text) > 1
    return False


def _touches_a_factor(fraction: Any) -> bool:
    """Return whether something other than an operator stands directly beside the fraction."""
    before, after = (
        "" if each is None else "".join(t.text or "" for t in each.iter("{*}t")).strip()
        for each in (fraction.getprevious(), fraction.getnext())
    )
    return bool(before and not before.endswith(_OPERATORS)) or bool(
        after and not after.startswith(_OPERATORS)
    )
