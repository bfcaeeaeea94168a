"""The sandbox's entry point. It is imported at build time, and each run starts from a snapshot."""

import ast
import io
import linecache
import os
import random
import re
import sys
import time
import traceback
import types
import warnings
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import wit_world  # type: ignore[import-not-found]  # The build generates it.

from . import host
from .library import keep_importable

FILE_NAME = "code.py"
HANDLE = re.compile(r"(result|file)_[1-9][0-9]{0,8}")
MAX_MESSAGE_CHARACTERS = 2000
# Any other module is compiled in each run that imports it.
PRELOADED = """
    _strptime base64 bisect calendar collections copy csv dataclasses datetime difflib email.utils
    encodings.cp437 encodings.utf_8_sig enum fractions functools hashlib heapq html.parser
    importlib.resources itertools logging operator pprint sqlite3 statistics string textwrap typing
    unicodedata urllib.parse uuid xml.etree.ElementTree zoneinfo
"""

keep_importable(Path(ast.__file__).parent, Path(__file__).parents[1])
for _module in PRELOADED.split():
    import_module(_module)
os.environ.clear()
sys.argv = [FILE_NAME]
sys.path.clear()
sys.maxsize = 2**63 - 1  # Code takes it for a number above all others. Here it would be 2**31 - 1.
sys.stdin = io.StringIO()
sys.stdout = sys.stderr = open(1, "w", 1, "utf-8", "replace", closefd=False)  # noqa: SIM115
time.sleep = host.sleep  # type: ignore[assignment]
time.process_time = time.perf_counter  # WebAssembly has no CPU clock, and Python's goes wrong.
warnings.simplefilter("ignore", DeprecationWarning)


class WitWorld(wit_world.WitWorld):  # type: ignore[misc]
    """The exports that `world.wit` declares."""

    def run(self) -> None:
        """Receive code, run it as the main module, and send its last value or its error."""
        random.seed()
        output, code = sys.stdout, host.receive()[2].decode()
        main = sys.modules["__main__"] = types.ModuleType("__main__")
        names = vars(main)
        names.update(call=host.call, propose=host.propose, headers=host.headers, save=host.save)
        missing: dict[str, str] = {}
        try:
            ending, text = "done", _evaluate(code, names, missing)
        except BaseException as error:
            if isinstance(error, MemoryError):
                traceback.clear_frames(error.__traceback__)
                names.clear()
            has_exited = isinstance(error, SystemExit) and not error.code
            ending, text = ("done", "") if has_exited else ("failed", _describe(error, missing))
        for stream in (sys.stdout, sys.stderr, output):  # The code may have wrapped its own.
            with suppress(Exception):
                stream.flush()
        host.send(ending, "", text.encode(errors="replace"))


def _evaluate(code: str, names: dict[str, Any], missing: dict[str, str]) -> str:
    """Execute the code, with the handles that it uses loaded, and return its last value as text.

    `missing` gets the reason for each handle that could not be made a variable.
    """
    linecache.cache[FILE_NAME] = (len(code), None, io.StringIO(code, None).readlines(), FILE_NAME)
    tree = ast.parse(code, FILE_NAME)
    for name in {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}:
        if HANDLE.fullmatch(name):
            try:
                names[name] = host.ask("read", name)
            except RuntimeError as error:
                missing[name] = str(error)
    last = tree.body[-1] if tree.body else None
    if not isinstance(last, ast.Expr):
        exec(compile(tree, FILE_NAME, "exec"), names)
        return ""
    tree.body.pop()
    # Compiled first, so that nothing runs if any of the code is invalid.
    expression = compile(ast.Expression(last.value), FILE_NAME, "eval")
    exec(compile(tree, FILE_NAME, "exec"), names)
    value = eval(expression, names)
    return "" if value is None else value if isinstance(value, str) else repr(value)


def _describe(error: BaseException, missing: dict[str, str]) -> str:
    """Return the line of the model's code that failed, and the exception's type and message."""
    message = str(error)
    lines = [
        n for f, n in traceback.walk_tb(error.__traceback__) if f.f_code.co_filename == FILE_NAME
    ]
    if isinstance(error, NameError):
        message = missing.get(error.name or "", message)
    elif isinstance(error, SyntaxError) and error.filename == FILE_NAME and error.lineno:
        message, lines = error.msg, [error.lineno]
    if (rest := len(message) - MAX_MESSAGE_CHARACTERS) > 0:
        message = f"{message[:MAX_MESSAGE_CHARACTERS]}\n[Cut. Not shown: {rest:,} characters.]"
    problem = f"{type(error).__name__}: {message}".removesuffix(": ")
    if not lines:
        return problem
    return f"Line {lines[-1]}: {linecache.getline(FILE_NAME, lines[-1]).strip()[:200]}\n{problem}"
