"""Reading bytes as text or as JSON, and writing JSON."""

import hashlib
import json
import re
from decimal import Decimal, InvalidOperation
from textwrap import shorten
from typing import Any, NamedTuple

import jiter

# Added to chardet's confidence. A few accents or symbols fit many code pages, and most such files
# are in this one.
PRIOR: dict[str | None, float] = {"Windows-1252": 0.001}
# Colours, cursor moves, titles and links in a terminal's output, which chardet takes for binary.
TERMINAL_CODES = r"\x1b(?:\(B\x1b)?\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|\x07|\x08"


class Decoded(NamedTuple):
    text: str
    encoding: str | None  # None if the bytes don't look like text.


def decode(data: bytes) -> Decoded:
    """Decode bytes by guessing their encoding, and return the text with that encoding."""
    import chardet  # Here, so that commands which read no text start without it.

    sample = re.sub(TERMINAL_CODES.encode(), b" ", data)
    guesses = chardet.detect_all(
        sample,
        ignore_threshold=True,
        encoding_era=chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO,
        max_bytes=len(data) + 1,
    )
    encoding = max(guesses, key=lambda g: g["confidence"] + PRIOR.get(g["encoding"], 0))["encoding"]
    return Decoded(data.decode(encoding or "utf-8", "replace"), encoding)


def json_start(text: str) -> int:
    """The index of the first line that starts with `[` or `{`, or 0 if there is none."""
    found = re.search(r"(?m)^[\[{]", text)
    return found.start() if found else 0


def as_list(value: Any) -> list[Any]:
    """Return a JSON list as it is, and any other value as a list of one."""
    return value if isinstance(value, list) else [value]


def compact(value: Any, *, ascii_only: bool = False, allow_nan: bool = True) -> str:
    """Write a value as JSON without spaces."""
    return json.dumps(value, ensure_ascii=ascii_only, allow_nan=allow_nan, separators=(",", ":"))


def sha256_of(text: str) -> str:
    """The SHA-256 hash of a text, in hex."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


class InexactNumber(ValueError):
    """Raised when a JSON number has more digits than a float can hold."""


def parse_json(data: bytes) -> Any:
    """Parse JSON strictly: repeated keys, NaN and numbers that would round raise `ValueError`."""
    value = jiter.from_json(data, allow_inf_nan=False, catch_duplicate_keys=True)
    decimals: set[str] = set()
    json.loads(data, parse_float=decimals.add)  # Much quicker than walking the value.
    for number in decimals:
        if not _is_exact(number):
            raise InexactNumber(
                f"the number {number:.60} can't be sent exactly: "
                "write it with at most 15 digits, or as a string"
            )
    return value


def _is_exact(number: str) -> bool:
    """Whether a decimal number survives conversion to a float and back."""
    try:
        return Decimal(repr(float(number))) == Decimal(number)
    except InvalidOperation:  # An exponent past even a decimal's range.
        return False


def some_of(names: list[str]) -> str:
    """Join names with commas, truncated to about 300 characters."""
    return shorten(", ".join(names[:160]), 300, placeholder=" ...")
