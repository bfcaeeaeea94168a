"""The `@tool` decorator and the types that tools use. It imports nothing heavy."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, overload

F = TypeVar("F", bound=Callable[..., Any])


class ToolError(Exception):
    """Raise this in a tool to refuse a call. The model reads the message."""


class File(NamedTuple):
    """A file that a tool takes or returns. Annotate a parameter with it to be given one."""

    name: str
    data: bytes
    media_type: str = ""  # If it is empty, the name decides.


class Progress:
    """Lets a tool report progress, which restarts its timeout. Annotate a parameter with it."""

    def __init__(
        self, on_report: Callable[[float | None, float | None, str], None] | None = None
    ) -> None:
        self._on_report = on_report

    def report(
        self, done: float | None = None, total: float | None = None, message: str = ""
    ) -> None:
        if self._on_report:
            self._on_report(done, total, message)


class Declared(NamedTuple):
    function: Callable[..., Any]
    name: str
    read_only: bool
    sends_outside: bool | None


declared: dict[str, Declared] = {}  # By module, then the given name or the function's own.


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    *, name: str = "", read_only: bool = False, sends_outside: bool | None = None
) -> Callable[[F], F]: ...
def tool(
    function: F | None = None,
    /,
    *,
    name: str = "",
    read_only: bool = False,
    sends_outside: bool | None = None,
) -> F | Callable[[F], F]:
    """Make a function a tool. Its docstring describes it, and its annotations give the schema.

    A parameter annotated with `tools.models.User` receives the caller and is hidden from the model.
    """

    def declare(function: F) -> F:
        path = f"{function.__module__}.{name or function.__qualname__}"
        declared[path] = Declared(function, name or function.__name__, read_only, sends_outside)
        return function

    return declare(function) if function else declare
