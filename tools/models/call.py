import uuid
from collections.abc import Sequence

from django.conf import settings
from django.db import models
from django.utils import timezone

from tools.db import ExactJSONField
from tools.models.workspace import Channel, Workspace


class Call(models.Model):
    """One tool call: its arguments, approval and result. Together these rows are the call log."""

    class State(models.TextChoices):
        WAITING = "waiting", "Waiting for approval"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"
        UNKNOWN = "unknown", "Outcome unknown"
        INVALID = "invalid"
        CUT_OFF = "cut_off", "Cut off"
        DECLINED = "declined"
        WITHDRAWN = "withdrawn"
        CANCELLED = "cancelled"

    class Pause(models.TextChoices):
        """Why an approved write was not sent, and waits again."""

        EARLIER = "earlier", "An earlier write has not succeeded"
        CHANGED = "changed", "Its record changed after it was shown"

    OPEN = (State.WAITING, State.RUNNING)

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    created = models.DateTimeField(default=timezone.now, db_index=True)
    # A call outlives its user. `who` is safe to read then, and `user` is not.
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.DO_NOTHING,
        related_name="calls",
        db_index=False,
        db_constraint=False,
    )
    deleted_user = models.TextField(blank=True, default="", db_default="")
    tool = models.ForeignKey(
        "Tool", models.SET_NULL, null=True, related_name="calls", db_index=False
    )
    name = models.TextField()
    source_name = models.TextField(blank=True)
    tool_fingerprint = models.CharField(max_length=64, blank=True)
    read_only = models.BooleanField(default=False)

    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="calls")
    channel = models.CharField(max_length=10, choices=Channel, default=Channel.CHAT)
    # Plain ids: most belong to a higher package, and deleting an assistant must not clear its id.
    assistant_id = models.BigIntegerField(null=True)
    reply = models.UUIDField(null=True, help_text="The model's message that made the call.")
    parent = models.UUIDField("made by", null=True, help_text="The call that it came from.")
    turn = models.UUIDField(null=True, help_text="The turn that made it.")
    run_by = models.UUIDField(null=True, help_text="That turn, or the one that its approval began.")
    position = models.PositiveIntegerField(default=0)
    rank = models.PositiveIntegerField(null=True, help_text="Where selection had placed the tool.")

    written = models.TextField(blank=True, help_text="The arguments, as the model wrote them.")
    timeline = models.BinaryField(default=b"", help_text="Fragment sizes and times, packed.")
    arguments = ExactJSONField(null=True, help_text="What runs. Null if nothing could.")

    reason = models.TextField(
        blank=True, default="", db_default="", help_text="What the model said just before it."
    )
    effect = ExactJSONField(null=True, help_text="What it will change, as far as was seen.")
    looked_up_at = models.DateTimeField(null=True, help_text="When a worker last worked on that.")
    proposals = models.PositiveIntegerField(
        default=0, db_default=0, help_text="How many calls its code proposed as a plan."
    )

    state = models.CharField(max_length=10, choices=State)
    result = models.TextField(blank=True)
    preview = models.TextField(
        blank=True,
        db_default="",
        default="",
        help_text="Stands for a long result once room is short.",
    )
    structured = models.TextField(
        blank=True, db_default="", default="", help_text="MCP's structured content, for a client."
    )
    shown = models.TextField(  # noqa: DJ001
        null=True, help_text="What a model reads, if not the result. Null until that is decided."
    )
    stored = models.JSONField(
        default=list, db_default=[], help_text="The stored items that it was given and returned."
    )
    sources = models.JSONField(
        default=list, db_default=[], help_text="Those whose data its result may hold."
    )
    connect_url = models.TextField(blank=True, help_text="Where to give a missing credential.")
    approvers = models.JSONField(default=list, help_text="The groups that a rule asks, by name.")
    confirmed_at = models.DateTimeField(null=True, help_text="When its user passed it to them.")
    notify_at = models.DateTimeField(null=True, help_text="When the webhook is next to tell them.")
    approver = models.TextField(blank=True, help_text="Who decided it, if not its user.")
    allowance = models.TextField(
        blank=True, default="", db_default="", help_text="The name of the one that passed it."
    )
    allowance_id = models.BigIntegerField(null=True)
    decided_at = models.DateTimeField(null=True, help_text="When it was approved or declined.")
    paused = models.CharField(max_length=10, choices=Pause, default="", db_default="", blank=True)
    sent_at = models.DateTimeField(null=True, help_text="Null until the moment that it is sent.")
    alive_at = models.DateTimeField(null=True, help_text="When it was last known to be running.")
    collected_at = models.DateTimeField(null=True, help_text="When its client last asked for it.")
    edited = models.BooleanField(default=False, help_text="Its user changed the arguments.")
    milliseconds = models.FloatField(null=True, help_text="From sending to result.")
    window_ms = models.FloatField(null=True, help_text="Kept in place of an erased timeline.")
    price = models.DecimalField(max_digits=12, decimal_places=6, default=0)
    # Once true, the row is in the partial index `calls_by_text`, which a migration makes in SQL.
    indexed = models.BooleanField(default=False, editable=False)

    # The calls that its code made, and proposed. Whoever runs or shows its code sets these.
    made: Sequence["Call"] = ()
    proposed: Sequence["Call"] = ()

    class Meta:
        indexes = [
            models.Index(
                fields=["tool", "created"], include=["state", "milliseconds"], name="calls_by_tool"
            ),
            models.Index(fields=["user", "created"], name="calls_by_user"),
            models.Index(
                fields=["created"],
                condition=models.Q(state__in=["waiting", "running"]),
                name="open_calls",
            ),
            models.Index(
                fields=["created"],
                condition=models.Q(run_by=None, price__gt=0),
                name="paid_outside_turns",
            ),
            models.Index(fields=["created"], condition=models.Q(indexed=False), name="new_calls"),
            models.Index(fields=["created"], condition=models.Q(edited=True), name="edited_calls"),
            models.Index(
                fields=["parent"], condition=models.Q(parent__isnull=False), name="calls_from_code"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.name} ({self.state})"

    @property
    def who(self) -> str:
        """The name of the user who made the call, even if their account has been deleted."""
        return self.deleted_user or self.user.username

    @property
    def can_undo(self) -> bool:
        return self.state == self.State.DONE and bool(self.effect and self.effect["can_undo"])

    @property
    def can_bring_back(self) -> bool:
        """Whether the call is a write that was withdrawn or cancelled, and so can be made again."""
        was_dropped = self.state in (self.State.WITHDRAWN, self.State.CANCELLED)
        return was_dropped and not self.read_only and self.arguments is not None

    @property
    def is_queued(self) -> bool:
        """Whether the call is an approved write that has yet to be sent."""
        return self.state == self.State.RUNNING and not self.read_only and self.sent_at is None
