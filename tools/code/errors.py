"""Errors of a model's code, with advice where the sandbox differs from Python elsewhere."""

import re

from django.conf import settings

MAX_OUTPUT_BYTES = 1_000_000

# For each error, the advice of the first pattern that matches the start of a line.
_ADVICE = {
    r"ModuleNotFoundError": "There is only the standard library, and nothing can be installed.",
    r"NameError: name": (
        "Each run starts afresh, so import or define it. Run a tool with call(name, arguments)."
    ),
    r"TypeError: call\(\)": 'Give the arguments as one dict: call("name", {{"key": "value"}}).',
    r"TypeError: the JSON object must be": "Results are already parsed, so leave json.loads out.",
    r"TypeError.*Decimal": (
        "A result's fractions are Decimal if a float would round any. Convert other numbers with "
        "Decimal(str(x)), and write one into JSON as str(x) or float(x)."
    ),
    r"FileNotFoundError|PermissionError|URLError": (
        "There are no files or network. A file is in a variable such as file_1, and "
        "save(name, content) makes one."
    ),
    r"RuntimeError: can't start new thread": "There are no threads. Use a plain loop.",
    r"MemoryError": "Code may hold {memory:,} MB. Total as you go, and keep no copies.",
    r"TimeoutError$": "Code may compute for {cpu:g} s. Look for an endless loop, or do less.",
}


class CodeError(Exception):
    """Raised when sandboxed code fails or passes a limit. The message is shown to the model."""


def with_advice(problem: str) -> str:
    """Append a hint on how to fix the code to an exception's text, if one is known for it."""
    matching = (text for start, text in _ADVICE.items() if re.search(f"(?m)^(?:{start})", problem))
    limits = {"memory": settings.TOOLCRIB_CODE_MEMORY_MB, "cpu": settings.TOOLCRIB_CODE_CPU_SECONDS}
    return f"{problem}\n{next(matching, '').format(**limits)}".rstrip()
