"""Writes the profiles that a source's tools lack, and records the spend and any failure.

What is left to do is always read from the tools and their profiles, so a run that is interrupted
loses no more than the requests that were under way.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from datetime import timedelta
from decimal import Decimal
from itertools import islice
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import F, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from assistant.profiles import prompts
from assistant.providers import client, http
from assistant.providers.available import all_models
from assistant.providers.environment import environment_model, naming_problem
from assistant.providers.model import ChatModel
from assistant.providers.reply import ProviderError, Reply, Usage
from selection.models import Profile, ProfileLanguages, ProfileWriting
from selection.profiles import save_profiles, with_profile_state
from tools.db import advisory_lock, storable
from tools.models import Source, Tool

REQUESTS_AT_ONCE = 4
SMALL_CONTEXT_TOKENS = 32_000  # Such a model is likely on one machine, which answers one at a time.
FRUITLESS_REQUESTS = 3  # That many in a row end a run.
LONGEST_WAIT_MINUTES = 6 * 60
_LOCK = 0x70726F66696C6573  # "profiles"


class WritingFailed(Exception):
    """Raised when tool profiles can't be written now. The message tells an admin why."""


def profile_model() -> ChatModel:
    """Return the model that writes profiles, or raise WritingFailed if there is none."""
    name = settings.TOOLCRIB_PROFILE_MODEL
    if name == "off":
        raise WritingFailed("No model writes profiles, since TOOLCRIB_PROFILE_MODEL is off.")
    model = next((model for model in all_models() if name in ("", model.name)), None)
    if model is None and (naming_problem(name) or name.startswith("local:")):
        raise WritingFailed("Set TOOLCRIB_PROFILE_MODEL to one of the site's models.")
    model = model or environment_model(name)  # One that is not offered for chat.
    if model.is_local and not name:
        raise WritingFailed(
            "A local model writes profiles only if named in TOOLCRIB_PROFILE_MODEL."
        )
    if model.problem:
        raise WritingFailed(model.problem)
    return model


def unprofiled() -> QuerySet[Any]:
    """The enabled tools whose profile is missing, or is out of date because the tool changed."""
    enabled = with_profile_state(Tool.objects.filter(enabled=True))
    return enabled.filter(profile_state__in=["missing", "stale"])


def start(source: Source, *, again: bool = False) -> None:
    """Turn on automatic profile writing for a source, and clear its earlier failures.

    With `again`, up-to-date profiles are rewritten too, unless an admin edited them.
    """
    fresh = {"automatic": True, "error": "", "failures": 0, "retry_at": None, "given_up": []}
    ProfileWriting.objects.update_or_create(source=source, defaults=fresh)
    if again:
        Profile.objects.filter(tool__source=source).update(tool_digest="")


def stop(source: Source) -> None:
    """Turn off automatic profile writing for a source. Requests under way still finish."""
    ProfileWriting.objects.update_or_create(source=source, defaults={"automatic": False})


def pause_new_sources() -> None:
    """Turn off automatic profile writing for sources that have no such setting yet.

    Call it while no model can write. Nobody was shown their cost, so connecting a model later
    must not start spending on them.
    """
    new = Source.objects.filter(profile_writing__isnull=True)
    rows = [ProfileWriting(source=source, automatic=False) for source in new]
    ProfileWriting.objects.bulk_create(rows, ignore_conflicts=True)


def is_paused(source: Source) -> bool:
    """Whether automatic profile writing is turned off for the source."""
    return ProfileWriting.objects.filter(source=source.pk, automatic=False).exists()


def sources_due() -> list[Source]:
    """The sources that lack tool profiles, unless their writing is paused or waits to retry."""
    due = Source.objects.exclude(profile_writing__automatic=False)
    due = due.exclude(profile_writing__retry_at__gt=timezone.now())
    return list(due.filter(pk__in=unprofiled().values("source")))


def writing_lock(*, wait: bool) -> AbstractContextManager[bool]:
    """Take the site-wide lock on writing profiles. The context's value is whether it was got."""
    return advisory_lock(_LOCK, wait=wait)


def write_profiles(
    source: Source, model: ChatModel, *, progress: Callable[[int], None] = lambda left: None
) -> None:
    """Have the model write a source's missing and stale profiles. Raises WritingFailed."""
    ProfileWriting.objects.get_or_create(source=source)
    run = _Run(source, model)
    while run.fruitless < FRUITLESS_REQUESTS and (tools := run.tools_left()):
        progress(len(tools))
        run.write_some(tools)
    run.finish()


class _Run:
    """One pass of profile writing over a source's tools. Each tool gets at most two tries."""

    def __init__(self, source: Source, model: ChatModel) -> None:
        self.source, self.model = source, model
        self.state = ProfileWriting.objects.filter(source=source)
        self.siblings = list(source.tools.filter(enabled=True))
        self.answered: set[int] = set()  # Ids of the tools in requests that were answered.
        self.postponed: set[int] = set()  # And of those in requests that failed.
        self.given_up: list[int] = self.state.values_list("given_up", flat=True).first() or []
        self.fruitless = 0  # Requests in a row that gave no profile.
        self.error = ""

    def tools_left(self) -> list[Tool]:
        """The tools that still need a profile in this pass, or none if an admin has stopped it."""
        left = unprofiled().filter(source=self.source, source__profile_writing__automatic=True)
        return list(left.exclude(pk__in=[*self.given_up, *self.postponed]).select_related("source"))

    def write_some(self, tools: list[Tool]) -> None:
        """Request and store profiles for a few batches of these tools at once, untried first."""
        planned = prompts.batches(
            [tool for tool in tools if tool.pk not in self.answered] or tools,
            siblings=self.siblings,
            model=self.model,
            languages=ProfileLanguages.current(),
        )
        at_once = 1 if self.model.context_tokens < SMALL_CONTEXT_TOKENS else REQUESTS_AT_ONCE
        batches = list(islice(planned, at_once))
        for batch, (reply, error) in zip(batches, http.run_sync(_ask_all(batches)), strict=True):
            self._store(batch, reply, error)

    def finish(self) -> None:
        """Record any failure of this pass of profile writing, and raise WritingFailed for it."""
        if self.error:
            failures = self.state.values_list("failures", flat=True).first() or 0
            retry_at = timezone.now() + timedelta(minutes=min(2**failures, LONGEST_WAIT_MINUTES))
            self.state.update(error=storable(self.error), failures=failures + 1, retry_at=retry_at)
            raise WritingFailed(self.error)
        if self.fruitless >= FRUITLESS_REQUESTS:
            error = f"{self.model.name} keeps giving no valid profile. Try another model."
            self.state.update(automatic=False, error=error)
            raise WritingFailed(error)

    @transaction.atomic
    def _store(self, batch: prompts.Batch, reply: Reply, error: str) -> None:
        """Save the valid profiles in a reply, even a partial one, and add its cost to the total."""
        siblings = {tool.name for tool in self.siblings}
        profiles = prompts.read_profiles(reply.text, batch, siblings=siblings)
        stored = save_profiles(profiles, written_for=batch.tools).stored if profiles else []
        left = unprofiled().filter(pk__in=[tool.pk for tool in batch.tools])
        missed = set(left.values_list("pk", flat=True))
        self.fruitless = 0 if stored else self.fruitless + 1
        if error:
            self.error = error
            self.postponed |= missed
        else:
            self.given_up += sorted(missed & self.answered)
            self.answered |= {tool.pk for tool in batch.tools}
        tokens, cost = tokens_and_cost([reply.usage], self.model)
        self.state.update(
            tokens=F("tokens") + tokens,
            cost=F("cost") if cost is None else Coalesce("cost", Decimal(0)) + cost,
            given_up=self.given_up,
            **({"error": "", "failures": 0} if stored else {}),
        )


async def _ask_all(batches: list[prompts.Batch]) -> list[tuple[Reply, str]]:
    return await asyncio.gather(*map(_ask, batches))


async def _ask(batch: prompts.Batch) -> tuple[Reply, str]:
    """Send one batch to the model. Return its reply and an error message, empty on success."""
    reply = Reply()
    try:
        await client.stream_reply(batch.prompt, reply)
    except ProviderError as error:
        return reply, str(error)
    return reply, ""


def tokens_and_cost(usages: Sequence[Usage], model: ChatModel) -> tuple[int, Decimal | None]:
    """Total the tokens and the dollar cost of these requests. The cost is None if unpriced."""
    tokens = sum(usage.input_tokens + usage.output_tokens for usage in usages)
    return tokens, sum(map(model.price, usages), Decimal(0)) if model.price else None
