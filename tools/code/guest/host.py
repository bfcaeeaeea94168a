"""The functions that a model's code is given, each of which sends a message to the worker.

`tools/code/sandbox.py` describes the messages.
"""

import json
import pickle
import time
from decimal import Decimal
from typing import Any

from .workbook import as_workbook

_incoming, _outgoing = open(0, "rb", closefd=False), open(2, "wb", closefd=False)  # noqa: SIM115
_headers: dict[str, str] = {}
_sleep = time.sleep


def call(name: str, arguments: object = None) -> Any:
    """Run a tool, and return its whole result. Raises RuntimeError if it fails or may not run."""
    return _ask_about_tool("call", name, arguments)


def propose(name: str, arguments: object = None) -> None:
    """Add a call to a plan for the user to approve. Raises RuntimeError if it could not run."""
    _ask_about_tool("propose", name, arguments)


def _ask_about_tool(function: str, name: str, arguments: object) -> Any:
    if not isinstance(name, str):
        raise TypeError(f"Write {function}(name, arguments), with the tool's name in quotes.")
    given = {} if arguments is None else arguments
    written = json.dumps(given, ensure_ascii=False, default=_as_json_number)
    # Half an emoji can't be encoded, and becomes the JSON escape that it arrived as.
    return ask(function, name, written.encode(errors="backslashreplace"))


def headers() -> dict[str, str]:
    """Return the response headers of the last call, by their names in lower case."""
    return _headers


def save(name: str, content: object) -> None:
    """Give the user a file: text, bytes, or rows if the name ends in .xlsx."""
    if not isinstance(name, str):
        raise TypeError("Write save(name, content), with the file's name in quotes.")
    if isinstance(content, bytes | bytearray):
        ask("save_bytes", name, bytes(content))
    elif name.lower().endswith(".xlsx"):
        ask("save_bytes", name, as_workbook(content))
    elif isinstance(content, str):
        ask("save_text", name, content.encode(errors="replace"))
    else:
        raise TypeError("save takes text or bytes, or rows if the name ends in .xlsx.")


def sleep(seconds: float) -> None:
    """Replace `time.sleep`: tell the worker that this run is idle, then sleep."""
    ask("wait")
    _sleep(seconds)


def ask(function: str, name: str = "", data: bytes = b"") -> Any:
    """Call one of the worker's functions from the sandbox, and return its decoded answer."""
    global _headers
    send(function, name, data)
    kind, answer_headers, answer = receive()
    if function == "call":
        _headers = answer_headers
    if kind == "error":
        raise RuntimeError(answer.decode())
    if kind == "rows":
        return pickle.loads(answer)
    text = answer.decode()
    del answer
    try:
        return _parse_exactly(text) if kind == "json" else text
    except ValueError:
        return text


def send(function: str, name: str, data: bytes) -> None:
    _outgoing.write(json.dumps([function, name[-1000:], len(data)]).encode() + b"\n")
    _outgoing.write(data)
    _outgoing.flush()


def receive() -> tuple[str, dict[str, str], bytearray]:
    kind, answer_headers, size = json.loads(_incoming.readline())
    try:
        data = bytearray(size)
    except MemoryError:
        while size:  # The next message must still be read from its start.
            size -= len(_incoming.read(min(size, 4096)))
        raise
    _incoming.readinto(data)
    return kind, answer_headers, data


class _WouldRound(Exception):
    pass


def _parse_exactly(text: str) -> Any:
    """Parse JSON with floats, or with Decimals throughout if a float would round any number.

    A mixture would be of no use, since a Decimal and a float can't be added.
    """
    try:
        return json.loads(text, parse_float=_exact_float)
    except _WouldRound:
        return json.loads(text, parse_float=Decimal)


def _exact_float(digits: str) -> float:
    number = float(digits)
    if len(digits) <= 16 and 1e-300 < abs(number) < 1e300:  # A float keeps any 15 digits.
        return number
    if (shown := repr(number)) == digits or Decimal(shown) == Decimal(digits):
        return number
    raise _WouldRound


def _as_json_number(value: object) -> float:
    """Convert a Decimal to an int or float for JSON. Raises if that would round it."""
    if not isinstance(value, Decimal):
        raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")
    if value == value.to_integral_value():
        return int(value)
    if Decimal(repr(float(value))) != value:
        raise ValueError(f"A JSON number would round {value}. Round it, or give it as text.")
    return float(value)
