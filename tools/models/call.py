import uuid
from collections.abc import Sequence

from django.conf import settings
from django.db import models
from django.utils import timezone

from tools.db import ExactJSONField
from tools.models.workspace import Channel, Workspace


class Call(models.Model):
    """One call that a model or an admin made, and its one result. Its id is its approval's id."""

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

    OPEN = (State.WAITING, State.RUNNING)

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    created = models.DateTimeField(default=timezone.now, db_index=True)
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="calls", db_index=False
    )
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
    parent = models.UUIDField("made by", null=True, help_text="The run_code call that made it.")
    turn = models.UUIDField(null=True, help_text="The turn that made it.")
    run_by = models.UUIDField(null=True, help_text="That turn, or the one that its approval began.")
    position = models.PositiveIntegerField(default=0)
    rank = models.PositiveIntegerField(null=True, help_text="Where selection had placed the tool.")

    written = models.TextField(blank=True, help_text="The arguments, as the model wrote them.")
    timeline = models.BinaryField(default=b"", help_text="Fragment sizes and times, packed.")
    arguments = ExactJSONField(null=True, help_text="What runs. Null if nothing could.")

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
    decided_at = models.DateTimeField(null=True, help_text="When it was approved or declined.")
    paused = models.BooleanField(
        default=False, db_default=False, help_text="It was held back, as an earlier write failed."
    )
    sent_at = models.DateTimeField(null=True, help_text="Null until the moment that it is sent.")
    alive_at = models.DateTimeField(null=True, help_text="When it was last known to be running.")
    collected_at = models.DateTimeField(null=True, help_text="When its client last asked for it.")
    edited = models.BooleanField(default=False, help_text="Its user changed the arguments.")
    milliseconds = models.FloatField(null=True, help_text="From sending to result.")
    price = models.DecimalField(max_digits=12, decimal_places=6, default=0)
    # Once true, the row is in the partial index `calls_by_text`, which a migration makes in SQL.
    indexed = models.BooleanField(default=False, editable=False)

    # The calls whose parent it is. Whoever runs or shows its code sets this.
    made: Sequence["Call"] = ()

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
    def is_queued(self) -> bool:
        """Whether it is an approved write that has yet to be sent."""
        return self.state == self.State.RUNNING and not self.read_only and self.sent_at is None
