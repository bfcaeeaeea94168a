"""The keys that a configuration file may have, their types and their defaults."""

from decimal import Decimal
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator, model_validator

from assistant.configuration.mistakes import suggestion

Dollars = Annotated[Decimal, Field(strict=False)]
Json = dict[str, JsonValue]


class Entry(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given if isinstance(given, dict) else ():
            if key not in known:
                hint = suggestion(key, known) or f" The keys here are {', '.join(known)}."
                raise ValueError(f"Unknown key.{hint}", key)
        return given

    @field_validator("*", mode="before")
    @classmethod
    def _not_null(cls, value: Any) -> Any:
        """Refuse null for any field, so that an emptied `groups:` can't mean everyone."""
        if value is None:
            raise ValueError("Give a value, or leave the key out.")
        return value

    def values(self, *, without: set[str]) -> dict[str, Any]:
        return {name: value for name, value in self if name not in without}


class ModelEntry(Entry):
    name: str
    wire: str
    model: str
    base_url: str
    api_key_env: str | None = None
    headers: dict[str, str] = {}
    options: Json = {}
    context_tokens: int | None = None
    takes_images: bool = True
    added_tools: str = ""
    input_price: Dollars | None = None
    cached_price: Dollars | None = None
    output_price: Dollars | None = None
    enabled: bool = True
    is_default: bool = Field(default=False, alias="default")
    groups: list[str] | None = None


class AssistantEntry(Entry):
    name: str
    title: str = ""
    enabled: bool = True
    prompt: str = ""
    model: str = ""
    suggestions: list[str] = []
    tools: list[str] | None = None
    groups: list[str] | None = None


class RuleEntry(Entry):
    name: str
    tools: list[str] | None = None
    groups: list[str] | None = None
    arguments: Json = {}
    exempt: list[str] = []
    lost_arguments: dict[str, list[str]] = {}  # Added to those that are stored.
    approvers: str | None = None


class AllowanceEntry(Entry):
    name: str
    tools: list[str]
    groups: list[str] | None = None
    arguments: Json = {}
    per_day: int = 100


class HolderEntry(Entry):
    group: str | None = None
    user: str | None = None

    @model_validator(mode="after")
    def _one_holder(self) -> "HolderEntry":
        if (self.group is None) == (self.user is None):
            raise ValueError("Give either a group or a user.")
        return self

    @property
    def name(self) -> str:
        return f"user {self.user}" if self.group is None else f"group {self.group}"


class BudgetEntry(HolderEntry):
    tokens: int | None = None
    cost: Dollars | None = None


class CredentialEntry(Entry):
    kind: str = "none"
    name: str = ""
    secret_env: str | None = None
    oauth_url: str = ""
    scopes: str = ""
    instructions: str = ""
    extras_env: dict[str, str] | None = None


class EndpointEntry(Entry):
    name: str
    method: str
    path: str
    description: str = ""
    input_schema: Json


class OverrideEntry(Entry):
    tools: list[str]
    name: str | None = None
    description: str | None = None
    input_schema: Json | None = None
    binding: Json | None = None
    enabled: bool | None = None
    read_only: bool | None = None
    sends_outside: bool | None = None
    warm: bool | None = None
    pinned: bool | None = None
    hidden_fields: list[str] | None = None
    look_up: Json | None = None
    timeout_seconds: float | None = None
    result_cap: int | None = None
    calls_per_minute: int | None = None
    price_per_call: Dollars | None = None


class GrantEntry(HolderEntry):
    tools: list[str] | None = None  # Absent: all that the source has now and later.
    excepted: list[str] = Field(default=[], alias="except")

    @model_validator(mode="after")
    def _one_extent(self) -> "GrantEntry":
        if self.tools is None and self.user is not None:
            raise ValueError("List the tools. Only a group can be granted a whole source.")
        if self.tools is not None and self.excepted:
            raise ValueError("Give either tools or except.", "except")
        return self


class SourceEntry(Entry):
    name: str
    kind: str
    url: str = ""
    document_url: str = ""
    document_keys_env: dict[str, str] | None = None
    document: str = ""
    listing: str = ""
    settings: Json = {}
    notes: str = ""
    trust_hints: bool = False
    warm: bool = False
    look_ups: bool = True
    # Each of the rest is left as it is if the key is absent.
    credential: CredentialEntry | None = None
    endpoints: list[EndpointEntry] = []
    deleted: list[str] | None = None
    overrides: list[OverrideEntry] | None = None
    grants: list[GrantEntry] | None = None

    @field_validator("endpoints", "grants")
    @classmethod
    def _named_once(cls, entries: list[Any]) -> list[Any]:
        return named_once(entries)

    @model_validator(mode="after")
    def _one_document(self) -> "SourceEntry":
        if self.document and (self.document_url or self.listing):
            raise ValueError("Give only one of document, document_url and listing.", "document")
        return self


class Configuration(Entry):
    groups: list[str] = []
    users: list[str] = []
    missing: list[str] = []  # Tools and models that may be named although the site lacks them.
    system_prompt: str | None = None
    models: list[ModelEntry] = []
    sources: list[SourceEntry] = []
    assistants: list[AssistantEntry] = []
    rules: list[RuleEntry] = []
    allowances: list[AllowanceEntry] = []
    budgets: list[BudgetEntry] = []
    listings: dict[str, str] = {}

    @field_validator("models", "sources", "assistants", "rules", "allowances", "budgets")
    @classmethod
    def _named_once(cls, entries: list[Any]) -> list[Any]:
        return named_once(entries)


def named_once(entries: list[Any]) -> list[Any]:
    seen = set()
    for position, entry in enumerate(entries):
        if entry.name in seen:
            raise ValueError(f"An earlier entry is for {entry.name} too.", position)
        seen.add(entry.name)
    return entries


def export_entry(kind: type[Entry], row: object = None, **given: Any) -> dict[str, Any]:
    """Build an entry of an export from the row's fields and `given`, leaving out default values."""
    entry = {}
    for name, field in kind.model_fields.items():
        value = given[name] if name in given else getattr(row, name, field.default)
        if value != field.default:
            entry[field.alias or name] = value
    return entry
