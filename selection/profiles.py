"""Validates and stores tools' profiles, which come from a model, a file or an admin."""

import hashlib
from collections.abc import Iterable
from typing import Annotated, Any, NamedTuple

from django.db import transaction
from django.db.models import Case, QuerySet, TextField, Value, When
from django.db.models.functions import MD5, Concat
from pydantic import AfterValidator, BaseModel, Field, StringConstraints

from selection.models import Profile
from tools.db import storable
from tools.models import Tool
from tools.signals import announce_change
from tools.text import compact

MAX_REQUESTS = 30
MAX_REQUEST_CHARACTERS = 300
MAX_NEEDS = 8

_Request = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_REQUEST_CHARACTERS),
    AfterValidator(storable),
]


class LookUp(BaseModel):
    """The tool that reads the record which a write changes. See `Tool.look_up`."""

    tool: str
    overwrites: bool = False


class ProfileData(BaseModel):
    """One tool's profile, as a line of `export_profiles` and `import_profiles`."""

    tool: str
    use: int = Field(ge=1, le=3, strict=True)
    requests: list[_Request] = Field(max_length=MAX_REQUESTS)
    needs: list[str] = Field(default=[], max_length=MAX_NEEDS)
    look_up: LookUp | None = None
    edited: bool = False  # Set where an admin wrote it.


class SaveOutcome(NamedTuple):
    """The outcome of `save_profiles`: the tool names that were stored, left alone or unknown."""

    stored: list[str]
    kept: list[str]  # An admin had edited the stored one.
    unknown: list[str]


@transaction.atomic
def save_profiles(
    profiles: Iterable[ProfileData], *, written_for: Iterable[Tool] = ()
) -> SaveOutcome:
    """Store profiles, without replacing an admin's edit unless the new profile is marked edited.

    If a tool has several, the last counts. `needs` that name no other tool are dropped.
    `written_for` holds the tools as the profiles' author saw them, so that the profile of a tool
    which has since changed is marked stale.
    """
    by_name = {profile.tool: profile for profile in profiles}
    names = set(Tool.objects.values_list("name", flat=True))
    # The lock keeps a model's profile from replacing an edit that is being saved.
    locked = Tool.objects.filter(name__in=names & set(by_name)).select_for_update(no_key=True)
    tools = list(locked.order_by("pk").only("name", "description", "input_schema"))
    edited = set(Profile.objects.filter(edited=True).values_list("tool", flat=True))
    as_read = {tool.pk: tool for tool in written_for}
    saved, rows = SaveOutcome([], [], sorted(set(by_name) - {tool.name for tool in tools})), []
    for tool in tools:
        profile = by_name[tool.name]
        if tool.pk in edited and not profile.edited:
            saved.kept.append(tool.name)
            continue
        saved.stored.append(tool.name)
        if profile.look_up and profile.look_up.tool in names:
            _adopt_look_up(tool, profile.look_up)
        needs = [name for name in profile.needs if name in names and name != tool.name]
        rows.append(
            Profile(
                tool=tool,
                use=profile.use,
                requests=list(dict.fromkeys(profile.requests)),
                needs=list(dict.fromkeys(needs)),
                tool_digest=_digest(as_read.get(tool.pk, tool)),
                edited=profile.edited,
            )
        )
    Profile.objects.bulk_create(
        rows,
        batch_size=1000,
        update_conflicts=True,
        unique_fields=["tool"],
        update_fields=["use", "requests", "needs", "tool_digest", "edited"],
    )
    announce_change()
    return saved


def _adopt_look_up(tool: Tool, look_up: LookUp) -> None:
    """Copy a profile's look-up, the read that fetches a write's target, to the write tool.

    A tool that already has a look-up, or an HTTP path from which to infer one, is left as it is.
    """
    if "path" not in Tool.objects.get(pk=tool.pk).binding:
        without_one = Tool.objects.filter(pk=tool.pk, look_up={}, read_only=False)
        without_one.update(look_up=look_up.model_dump())


def with_profile_state(tools: QuerySet[Tool]) -> QuerySet[Any]:
    """Annotate tools with `profile_state`: missing, edited, current or stale."""
    digest = MD5(Concat("name", "description", "input_schema", output_field=TextField()))
    return tools.annotate(
        profile_state=Case(
            When(profile__isnull=True, then=Value("missing")),
            When(profile__edited=True, then=Value("edited")),
            When(profile__tool_digest=digest, then=Value("current")),
            default=Value("stale"),
        )
    )


def _digest(tool: Tool) -> str:
    """Hash a tool's name, description and schema, as `with_profile_state` does in SQL."""
    text = tool.name + tool.description + compact(tool.input_schema, ascii_only=True)
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()
