"""Plans: the writes that a run of code proposes, which wait together and get one summary."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Left
from django.utils.text import Truncator

from tools.calls import gate
from tools.calls.arguments import Draft
from tools.errors import Refusal
from tools.models import Call, Channel
from tools.results.parts import Spool

MOST_CALLS, MOST_BYTES = 1000, 1_500_000  # A plan fits on one page of the inbox.
MOST_LISTED, LINE_CHARACTERS = 10, 200  # Of the calls that a summary names.


class _Ended(NamedTuple):
    name: str
    state: str
    edited: bool
    asked: str  # The start of its arguments.
    told: str  # The start of its result.


class Plan:
    """The writes that one run of code proposes, held in memory until the code succeeds."""

    def __init__(self, run: Call, origin: gate.Origin) -> None:
        self._run, self._room = run, MOST_BYTES
        self._origin = replace(origin, parent=run, channel=Channel.PLAN)
        self.calls: list[Call] = []

    def propose(self, name: str, arguments: Spool) -> None:
        """Add a call to the plan. Raises `Refusal` if it is invalid or forbidden."""
        self._room -= arguments.size
        if len(self.calls) >= MOST_CALLS or self._room < 0:
            most = f"{MOST_CALLS:,} calls, with {MOST_BYTES:,} bytes of arguments"
            raise Refusal(f"A plan may have {most}. Propose the rest afterwards.")
        draft = Draft(name, fragments=[arguments.read().decode(errors="replace")])
        [call], _ = gate.judge([draft], origin=self._origin)
        if call.state == Call.State.RUNNING:
            raise Refusal(f"{call.name} needs no approval, so use call() for it.")
        if call.state != Call.State.WAITING:
            raise Refusal(f"{call.name}: {call.result}")
        call.position, call.reply = len(self.calls), self._run.reply
        self.calls.append(call)

    @transaction.atomic
    def submit(self) -> None:
        """Save the proposed calls as waiting for approval. May raise `Refusal`."""
        if not self.calls:
            return
        run = Call.objects.filter(pk=self._run.pk, state=Call.State.RUNNING)
        if not (run.update(proposals=len(self.calls)) and self._run.workspace.is_open):
            raise Refusal("This run has been ended.")
        waiting = self._run.workspace.calls.filter(channel=Channel.PLAN, state=Call.State.WAITING)
        if waiting.count() + len(self.calls) > MOST_CALLS:
            raise Refusal(f"Only {MOST_CALLS:,} proposed calls may wait at once.")
        Call.objects.bulk_create(self.calls, batch_size=200)
        self._run.proposals, self._run.proposed = len(self.calls), self.calls


def calls_of(run: UUID) -> QuerySet[Call]:
    """The calls that a run of code proposed, in order."""
    return Call.objects.filter(parent=run, channel=Channel.PLAN).order_by("position")


def sources_of(run: UUID) -> list[str]:
    """The sources that a plan's calls read from, and that its summary may therefore quote."""
    return sorted({s for each in calls_of(run).values_list("sources", flat=True) for s in each})


def summary(run: UUID) -> str:
    """Summarize a finished plan for the model: counts by outcome, then failed or edited calls."""
    starts = Left("written", LINE_CHARACTERS), Left("result", LINE_CHARACTERS)
    rows = [_Ended(*row) for row in calls_of(run).values_list("name", "state", "edited", *starts)]
    counts = Counter((row.name, Call.State(row.state).label.lower()) for row in rows)
    totals = ", ".join(f"{name}: {count} {state}" for (name, state), count in counts.items())
    lines = [f"[The user has decided the plan of {len(rows)} calls. {totals}."]
    notable = [row for row in rows if row.state != Call.State.DONE or row.edited]
    notable.sort(key=lambda row: row.state not in (Call.State.FAILED, Call.State.UNKNOWN))
    for row in notable[:MOST_LISTED]:
        edit = "The user edited this one. " if row.edited else ""
        told = Truncator(" ".join(row.told.split())).chars(LINE_CHARACTERS)
        lines.append(f"- {row.name} {row.asked}: {edit}{told}")
    if len(notable) > MOST_LISTED:
        lines.append(f"- {len(notable) - MOST_LISTED} more like these are not listed.")
    return "\n".join(lines) + "]"
