"""The kinds of tool source, and the types that they share.

Each kind is one module in this package, with the functions of `Kind` and optionally `TRAITS`.
"""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, NamedTuple, Protocol

from django.utils.text import slugify

from tools.decorator import File, Progress
from tools.encryption import require_decrypted
from tools.errors import NotConnected, SourceError
from tools.models import Source, Tool, User
from tools.results.parts import ReturnedFile, Spool
from tools.sources.forms import RawSettingsForm, SettingsForm

# The schema of an argument that takes a file.
FILE_ARGUMENT = {"type": "string", "description": "A file, by a name such as file_1."}


class ListedTool(NamedTuple):
    """A tool as its source describes it, before it is stored."""

    name: str
    description: str
    input_schema: dict[str, Any]
    binding: dict[str, Any]  # Whatever `run` needs to know besides the name.
    read_only_hint: bool = False
    open_world_hint: bool | None = None  # Whether it can reach any host. None if it doesn't say.
    tag: str = ""  # The part of its source that it belongs to, such as an OpenAPI tag.
    annotations: Mapping[str, str | bool] = {}  # MCP's other hints, which only clients read.


class Listing(NamedTuple):
    """The tools that a source offers, and those that had to be skipped."""

    tools: list[ListedTool]
    skipped: dict[str, str]  # Name to reason.
    notes: tuple[str, ...] = ()  # What the admin should know about the tools that were kept.


class Invocation(NamedTuple):
    """One validated call, with everything that a source needs to run it."""

    tool: Tool  # With its source loaded.
    arguments: dict[str, Any]
    user: User
    idempotency_key: str
    files: Mapping[str, File] = {}  # By handle, for the arguments that `binding["files"]` lists.
    progress: Progress = Progress()
    on_link: Callable[[NotConnected], None] = lambda link: None  # Shows one with the result.


class Output(NamedTuple):
    """A service's answer to a call, whether a success or an error."""

    text: str | Spool  # A long one may be spooled, as UTF-8.
    is_error: bool = False
    is_json: bool = False  # The source says that the text is data, so its spaces mean nothing.
    files: Sequence[ReturnedFile] = ()
    note: str = ""  # About the answer and not of it, such as its paging headers.
    headers: Mapping[str, str] = {}  # Those that the note shows, as data for code.
    summary: str = ""  # What the service said besides its data. Code doesn't get it.
    structured: str = ""  # An MCP result's `structuredContent` as JSON, unless that is long.


class Kind(Protocol):
    """The functions that the module of each kind of source must have."""

    async def list_tools(self, source: Source) -> Listing: ...

    async def run(self, invocation: Invocation) -> Output:
        """Send one call and return its answer. The caller applies the timeout and limits."""


class Traits(NamedTuple):
    """What a kind of source supports, and its admin forms. Its module sets one as `TRAITS`."""

    label: str
    forms: tuple[type[SettingsForm], ...] = (RawSettingsForm,)
    # Its tools are read from a file or `Source.document_url`, and it is added by importing that.
    from_document: bool = False
    # Its tools are installed code: registered at each start, with no settings or credential.
    installed: bool = False
    # Its tools have nothing in common, so one's result is foreign data to the next.
    independent_tools: bool = False
    # Users can sign in to it with MCP's OAuth.
    sign_in: bool = False
    # Says why its requests can't carry these valid arguments unchanged, or nothing if they can.
    why_unsendable: Callable[[Tool, dict[str, Any]], str] = lambda tool, arguments: ""


def tag_slug(tag: str) -> str:
    """Convert a tag from a source, such as `Pull Requests`, to the slug that tools store."""
    return slugify(tag.replace("/", "-"), allow_unicode=True)[:64]


def listing_from_mcp(entries: list[Any]) -> Listing:
    """Convert the entries of an MCP `tools/list` result. Entries without a name are skipped."""
    listing = Listing([], {})
    for position, entry in enumerate(entries, 1):
        if isinstance(entry, dict) and isinstance(entry.get("name"), str) and entry["name"]:
            listing.tools.append(_listed_tool(entry))
        else:
            listing.skipped[f"entry {position}"] = "It has no name."
    return listing


def _listed_tool(entry: dict[str, Any]) -> ListedTool:
    hints = entry["annotations"] if isinstance(entry.get("annotations"), dict) else {}
    # Lists written for a provider's API use the other two. Ignoring them would skip validation.
    schemas = (entry.get(key) for key in ("inputSchema", "input_schema", "parameters"))
    is_open = hints.get("openWorldHint")
    stated: dict[str, Any] = hints | {"title": entry.get("title") or hints.get("title")}
    kinds = {"title": str, "destructiveHint": bool, "idempotentHint": bool}
    return ListedTool(
        name=entry["name"],
        description=str(entry.get("description") or entry.get("title") or hints.get("title") or ""),
        input_schema=next((s for s in schemas if s is not None), {"type": "object"}),
        binding={},
        read_only_hint=hints.get("readOnlyHint") is True,
        open_world_hint=is_open if isinstance(is_open, bool) else None,
        annotations={key: stated[key] for key in kinds if isinstance(stated.get(key), kinds[key])},
    )


def kind_of(source: Source) -> Kind:
    """Return the module that lists and runs the source's tools, or raise `SourceError`."""
    require_decrypted(source.url, source.config)
    if (module := _module(source.kind)) is None:
        raise SourceError(f"No kind of source called {source.kind} is installed.")
    kind: Kind = module
    return kind


def traits_of(source: Source) -> Traits:
    return getattr(_module(source.kind), "TRAITS", None) or Traits(source.kind)


def settings_form_of(source: Source) -> type[SettingsForm]:
    return next(form for form in traits_of(source).forms if form.fits(source))


def installed_kinds() -> dict[str, Traits]:
    names = [module.name for module in iter_modules(__path__) if _module(module.name)]
    return {name: traits_of(Source(kind=name)) for name in names}


def _module(kind: str) -> Any:
    """Import the module for a kind of source. Return None if no such kind is installed."""
    name = f"{__name__}.{kind}"
    try:
        module = import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        return None
    return module if hasattr(module, "list_tools") and hasattr(module, "run") else None
