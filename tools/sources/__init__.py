"""Where tools come from. Each kind is one module here, with the two functions of `Kind`."""

from importlib import import_module
from typing import Any, NamedTuple, Protocol

from tools.models import Source, Tool, User


class ListedTool(NamedTuple):
    name: str
    description: str
    input_schema: dict[str, Any]
    binding: dict[str, Any]  # Whatever `run` needs to know besides the name.
    read_only_hint: bool = False
    open_world_hint: bool = False  # Only when the source says so expressly.


class Listing(NamedTuple):
    tools: list[ListedTool]
    skipped: dict[str, str]  # Name to reason.
    notes: tuple[str, ...] = ()  # What the admin should know about the tools that were kept.


class Invocation(NamedTuple):
    tool: Tool  # With its source loaded.
    arguments: dict[str, Any]
    user: User
    idempotency_key: str


class Output(NamedTuple):
    """The service's answer, be it a success or a refusal."""

    text: str
    is_error: bool = False


class Kind(Protocol):
    async def list_tools(self, source: Source) -> Listing: ...

    async def run(self, invocation: Invocation) -> Output:
        """Send the call once. Dispatch applies the timeout, the result cap and the rate limit."""


def kind_of(source: Source) -> Kind:
    return import_module(f"{__name__}.{source.kind}")
