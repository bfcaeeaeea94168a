"""What went wrong in a model's code, and how to mend it."""

import re
from typing import TYPE_CHECKING

from django.conf import settings

if TYPE_CHECKING:
    from pydantic_monty import MontyError

MAX_OUTPUT_BYTES = 1_000_000
MAX_MESSAGE_CHARACTERS = 2000

_MODULES = (
    "json, re, csv, math, datetime, collections, itertools, functools, statistics, decimal, "
    "dataclasses, base64, hashlib, random and time"
)
# For each error, the advice of the first pattern that matches its start.
_ADVICE = {
    r"ModuleNotFoundError: No module named 'io'|NameError: name '(io|StringIO)'": (
        "Read a table with csv.DictReader(text.splitlines(True)). To write one, give csv.writer "
        "an object of your own with a write method."
    ),
    r"ModuleNotFoundError|ImportError": f"Nothing can be installed. Use plain Python, {_MODULES}.",
    r"NameError": (
        "Each run starts afresh, so import or define it. Run a tool with call(name, arguments)."
    ),
    r"TypeError: call\(\)": 'Give the arguments as one dict: call("name", {{"key": "value"}}).',
    r"TypeError: the JSON object must be": "Results are already parsed, so leave json.loads out.",
    r"TypeError.*Decimal": (
        "A result's fractions are Decimal if a float would round any. Convert other numbers with "
        "Decimal(str(x)), and write one into JSON as str(x) or float(x)."
    ),
    r"RuntimeError: invalid input type": "The last expression holds your own object. Print it.",
    r"NotImplementedError.*yield": "Build a list, or use a generator expression.",
    r"PermissionError|FileNotFoundError|RuntimeError.*not supported in this environment": (
        "There are no files or environment. A file's text is in a variable such as file_1, and "
        "save(name, text) makes a file."
    ),
    r"MemoryError": (
        "Code may hold {memory:,} MB and print {output:,} bytes. Total as you go, keep no copies, "
        "and print a summary."
    ),
    r"TimeoutError": "Code may compute for {cpu:g} s. Look for an endless loop, or do less.",
}


class CodeError(Exception):
    """The code failed, or asked for what it can't have. The message is for the model."""


def explain(error: "MontyError", code: str) -> str:
    """The line that failed, the exception, and advice if there is any."""
    from pydantic_monty import MontyCrashedError, MontyRuntimeError, MontySyntaxError

    if isinstance(error, MontyCrashedError) and error.timed_out:
        return _with_advice("TimeoutError: the sandbox was stopped.")
    if not isinstance(error, MontyRuntimeError | MontySyntaxError):
        return "The sandbox broke off. Try simpler code, or less data at once."
    message = error.display("type-msg")
    if (rest := len(message) - MAX_MESSAGE_CHARACTERS) > 0:
        message = f"{message[:MAX_MESSAGE_CHARACTERS]}\n[Cut. Not shown: {rest:,} characters.]"
    problem = _with_advice(message)
    frames = error.traceback()
    # The outermost frame is the model's. Those of `call` and `save` are in another file.
    own = [frame for frame in frames if frame.filename == frames[0].filename]
    if not own or (line := (own[-1].source_line or "").strip()) not in code:
        return problem
    return f"Line {own[-1].line}: {line[:200]}\n{problem}"


def _with_advice(problem: str) -> str:
    advice = next((text for start, text in _ADVICE.items() if re.match(start, problem)), "")
    limits = {
        "memory": settings.TOOLCRIB_CODE_MEMORY_MB,
        "cpu": settings.TOOLCRIB_CODE_CPU_SECONDS,
        "output": MAX_OUTPUT_BYTES,
    }
    return f"{problem}\n{advice.format(**limits)}".rstrip()
