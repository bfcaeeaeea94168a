"""Python functions marked with `@tool`, found by a setting or an entry point."""

import asyncio
import inspect
import logging
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from typing import Annotated, Any, get_type_hints

import docstring_parser
import pydantic
from django.conf import settings
from pydantic_core import to_json

from tools import db
from tools.decorator import Declared, File, Progress, ToolError, declared
from tools.encryption import require_decrypted
from tools.errors import SourceError
from tools.models import Source, User
from tools.results.parts import ReturnedFile, Spool
from tools.sources import FILE_ARGUMENT, Invocation, ListedTool, Listing, Output, Traits
from tools.sources.forms import SettingsForm

logger = logging.getLogger(__name__)

STARTER, OTHERS = "starter", "python"  # The two sources' names. The first is also a group's.
STARTER_PACKAGE = "tools.starter"

# For each way to annotate a file parameter, what the model writes in its place.
_HANDLES: list[tuple[Any, Any]] = [
    (File, str),
    (File | None, str | None),
    (list[File], list[str]),
    (list[File] | None, list[str] | None),
]
TRAITS = Traits("Python", (SettingsForm,), installed=True, independent_tools=True)


async def list_tools(source: Source) -> Listing:
    listing = Listing([], {})
    for path, entry in (await asyncio.to_thread(_load, source.name)).items():
        try:
            function = _prepared(entry)
            schema = function.model.model_json_schema()
        except (NameError, TypeError, pydantic.PydanticUserError) as error:
            listing.skipped[entry.name] = f"Its signature can't be used: {error}".splitlines()[0]
            continue
        hints = (entry.read_only, entry.sends_outside)
        binding = {"function": path} | ({"files": function.files} if function.files else {})
        listed = ListedTool(entry.name, function.description, schema, binding, *hints)
        listing.tools.append(listed)
    return listing


async def run(invocation: Invocation) -> Output:
    tool = invocation.tool
    require_decrypted(tool.binding)
    # Only decorated functions are looked up, so editing a binding can't reach other code.
    path = tool.binding.get("function")
    entry = declared.get(path) or (await asyncio.to_thread(_load, tool.source.name)).get(path)
    if entry is None:
        raise SourceError("Not run: this tool's function is no longer installed.")
    try:
        value = await _prepared(entry).call(invocation)
    except ToolError as error:
        return Output(str(error), is_error=True)
    except Exception:
        logger.exception("The Python tool %s failed", path)
        raise
    return _as_output(value)


def _as_output(value: Any) -> Output:
    """Convert a function's return value to an `Output`, separating out any files or bytes."""
    if isinstance(value, bytes):
        value = File("file", value)
    is_sequence = isinstance(value, list | tuple) and not isinstance(value, File)
    values = list(value) if is_sequence else [value]
    files = [
        ReturnedFile.named(each.name, each.media_type, Spool(each.data))
        for each in values
        if isinstance(each, File)
    ]
    if files:
        rest = [each for each in values if not isinstance(each, File)]
        value = rest[0] if len(rest) == 1 else rest or ""
    text = value if isinstance(value, str) else to_json(value, fallback=str).decode()
    return Output(text, is_json=not isinstance(value, str), files=files)


class _Function:
    """A `@tool` function, with the description and argument model read from its signature."""

    def __init__(self, entry: Declared) -> None:
        self._function = entry.function
        # Its own threads, so that a function that hangs starves only itself.
        size = settings.TOOLCRIB_THREADS_PER_TOOL
        self._threads = db.Threads(entry.name, size, per_user=max(1, size // 2), pooled=False)
        docstring = docstring_parser.parse(inspect.getdoc(entry.function) or "")
        self.description = docstring.description or ""
        about = {parameter.arg_name: parameter.description for parameter in docstring.params}
        hints = get_type_hints(entry.function, include_extras=True)
        hints.pop("return", None)
        self._hidden = {n: hint for n, hint in hints.items() if hint is User or hint is Progress}
        handles = {n: to for n, hint in hints.items() for file, to in _HANDLES if hint == file}
        self.files, hints = list(handles), hints | handles
        about |= {n: f"{about.get(n, '')} {FILE_ARGUMENT['description']}".strip() for n in handles}
        fields: dict[str, Any] = {}
        for name, parameter in inspect.signature(entry.function).parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"{parameter} can't be passed by name.")
            if name not in self._hidden:
                described: Any = {"description": about[name]} if name in about else {}
                field = pydantic.Field(alias=name, **described)
                default = ... if parameter.default is parameter.empty else parameter.default
                # Under an alias, since pydantic keeps names such as `json` and `copy` for itself.
                fields[f"argument_{name}"] = (Annotated[hints.get(name, Any), field], default)
        self.model = pydantic.create_model(entry.name, **fields)

    async def call(self, invocation: Invocation) -> Any:
        """Validate the arguments and call the function, in its own threads if it is synchronous."""
        try:
            typed = self.model.model_validate(invocation.arguments)
        except pydantic.ValidationError as error:
            problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}." for e in error.errors()[:5])
            raise ToolError(f"Not run. {' '.join(problems)}") from None
        values = {name.removeprefix("argument_"): value for name, value in typed}
        for name, hint in self._hidden.items():
            values[name] = invocation.user if hint is User else invocation.progress
        for name in self.files:
            if isinstance(given := values[name], list):
                values[name] = [invocation.files[handle] for handle in given]
            elif isinstance(given, str):
                values[name] = invocation.files[given]
        outer = db.threads.set(self._threads)  # For its own calls of `db.run` too.
        try:
            if inspect.iscoroutinefunction(self._function):
                return await self._function(**values)
            value = await db.run(self._call_in_thread, values)
            # A plain decorator around an async function hands back work that has yet to be done.
            return await value if inspect.isawaitable(value) else value
        finally:
            db.threads.reset(outer)

    def _call_in_thread(self, values: dict[str, Any]) -> Any:
        try:
            return self._function(**values)
        except SystemExit:
            raise RuntimeError("The function tried to end the process.") from None


_prepared = cache(_Function)


def modules_of(source_name: str) -> list[str]:
    """Return the modules to import for the starter source, or for the site's own Python tools."""
    if source_name == STARTER:
        return [STARTER_PACKAGE]
    advertised = [point.module for point in entry_points(group="toolcrib.tools")]
    return [*settings.TOOLCRIB_TOOL_MODULES, *advertised]


def _load(source_name: str) -> dict[str, Declared]:
    """Import a Python source's modules, and return its `@tool` functions by dotted path."""
    for module in modules_of(source_name):
        try:
            import_module(module)
        except Exception as error:
            raise SourceError(f"{module} can't be imported: {error!r}") from error
    return {
        path: entry
        for path, entry in declared.copy().items()
        if path.startswith(f"{STARTER_PACKAGE}.") == (source_name == STARTER)
    }
