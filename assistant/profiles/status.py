"""Cost estimates and progress of profile writing, for admins."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from django.template.defaultfilters import pluralize

from assistant.profiles import prompts, writer
from assistant.providers.context import tokens_in
from assistant.providers.reply import Usage
from selection.models import ProfileLanguages, ProfileWriting
from tools.importing.changes import Report
from tools.models import Source, Tool
from tools.money import dollars

PROFILED_FIELDS = {"name", "description", "input_schema"}


@dataclass(frozen=True)
class ProfileStatus:
    source: Source
    writing: ProfileWriting
    tools: int
    left: int  # Tools whose profile is missing or stale.
    problem: str  # Why no model can write.

    @property
    def written(self) -> int:
        return self.tools - self.left

    @property
    def is_under_way(self) -> bool:
        writing = self.writing
        can_go_on = writing.automatic and not writing.error and not self.problem
        return can_go_on and self.left > len(writing.given_up)

    @property
    def estimate(self) -> str:
        tools = list(self.source.tools.filter(enabled=True))
        left = set(writer.unprofiled().filter(source=self.source).values_list("pk", flat=True))
        return estimate([tool for tool in tools if tool.pk in left], siblings=tools)

    def __str__(self) -> str:
        tokens, cost = self.writing.tokens, self.writing.cost
        spent = f" Spent so far: {_spend(tokens, cost)}." if tokens else ""
        return f"{self.written:,} of {self.tools:,} tools have a current profile.{spent}"


def status_of(source: Source) -> ProfileStatus:
    problem = ""
    try:
        writer.profile_model()
    except writer.WritingFailed as error:
        problem = str(error)
    return ProfileStatus(
        source,
        ProfileWriting.objects.filter(source=source).first() or ProfileWriting(source=source),
        tools=source.tools.filter(enabled=True).count(),
        left=writer.unprofiled().filter(source=source).count(),
        problem=problem,
    )


def estimate_import(source: Source, report: Report) -> str:
    """A sentence estimating the cost of writing profiles for an import's tools, or ""."""
    lacking = set(writer.unprofiled().filter(source=source.pk).values_list("pk", flat=True))
    enabled = [change for change in report.changes if change.tool.enabled]
    tools = [
        change.tool
        for change in enabled
        if change.action == "added"
        or change.tool.pk in lacking
        or PROFILED_FIELDS & change.fields.keys()
    ]
    return estimate(tools, siblings=[change.tool for change in enabled])


def estimate_due(names: Sequence[str]) -> list[str]:
    """A line estimating the cost of pending profiles, for each named source that has some."""
    due = (source for source in writer.sources_due() if source.name in names)
    return [f"{source.name}: {cost}" for source in due if (cost := status_of(source).estimate)]


def estimate(tools: Sequence[Tool], *, siblings: Sequence[Tool]) -> str:
    """A sentence estimating the cost of writing these tools' profiles, or "" if none would be.

    Caching and thinking are ignored.
    """
    try:
        model = writer.profile_model()
    except writer.WritingFailed:
        return ""
    if not tools:
        return ""
    languages = ProfileLanguages.current()
    batches = prompts.batches(tools, siblings=siblings, model=model, languages=languages)
    usages = [
        Usage(tokens_in(prompt), output_tokens=prompts.output_tokens(len(asked), languages))
        for asked, prompt in batches
    ]
    spend = _spend(*writer.tokens_and_cost(usages, model))
    profiles = f"{len(tools):,} profile{pluralize(len(tools))}"
    return f"Writing {profiles} with {model.name} takes an estimated {spend}."


def _spend(tokens: int, cost: Decimal | None) -> str:
    if cost is None:
        return f"{tokens:,} tokens, at an unknown price"
    return f"{tokens:,} tokens, {dollars(cost)}"
