import uuid
from decimal import Decimal

from django.conf import settings
from django.db import models
from django.db.models.functions import Now
from django.utils import timezone

from tools.db import ExactJSONField
from tools.models import Workspace


class Conversation(models.Model):
    """A chat between a user and a model. Its workspace, with the same id, owns its calls."""

    class Kind(models.TextChoices):
        CHAT = "chat"
        CLIENT = "client", "Started at /v1"
        TASK = "task", "A client's own request, such as for a title"

    workspace = models.OneToOneField(Workspace, models.CASCADE, primary_key=True, db_column="id")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, db_index=False)
    title = models.CharField(max_length=200)
    model = models.TextField()
    assistant_name = models.TextField(blank=True)
    client_thread = models.TextField(blank=True, help_text="An AG-UI client's own id for it.")
    kind = models.CharField(max_length=10, choices=Kind, default=Kind.CHAT, db_default="chat")
    client_prompt = models.TextField(
        blank=True, default="", db_default="", help_text="The latest system message sent to /v1."
    )
    created = models.DateTimeField(default=timezone.now)
    updated = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["user", "-updated"], name="recent_conversations")]
        constraints = [
            models.UniqueConstraint(
                fields=["user", "client_thread"],
                condition=~models.Q(client_thread=""),
                name="one_per_client_thread",
            )
        ]

    def __str__(self) -> str:
        return str(self.pk)

    @property
    def assistant_id(self) -> int | None:
        return self.workspace.assistant_id


class Turn(models.Model):
    """One run of the assistant, from a message, decision or retry to an answer or a waiting call.

    It holds figures and none of the user's text, so it outlives a deleted conversation or user.
    """

    class State(models.TextChoices):
        RUNNING = "running"
        FINISHED = "finished"
        CANCELLED = "cancelled"
        FAILED = "failed"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.DO_NOTHING, db_index=False, db_constraint=False
    )
    conversation = models.ForeignKey(Conversation, models.SET_NULL, null=True, related_name="turns")
    model = models.TextField()
    created = models.DateTimeField(default=timezone.now, db_index=True)

    state = models.CharField(max_length=10, choices=State, default=State.RUNNING)
    error = models.TextField(blank=True)
    lease_until = models.DateTimeField(help_text="Past this, its worker is taken for dead.")
    cancel_requested = models.BooleanField(default=False)
    queued = models.BooleanField(
        default=False, db_default=False, help_text="It waits for any worker to take it."
    )
    token_id = models.BigIntegerField(null=True, help_text="The API token that started it.")
    request_digest = models.CharField(
        max_length=64, blank=True, help_text="Of a request that came with an idempotency key."
    )
    key_digest = models.CharField(
        max_length=64, blank=True, db_default="", help_text="Of that key alone."
    )
    history_digest = models.CharField(  # noqa: DJ001  Nulls stay out of its index.
        max_length=64, null=True, help_text="Of the messages that were sent to /v1 to start it."
    )
    is_undelivered = models.BooleanField(
        default=False, db_default=False, help_text="Its /v1 client hung up before the answer."
    )
    after = models.UUIDField(null=True, help_text="The message that it goes on from.")
    replaces = models.UUIDField(
        null=True, help_text="For a retry: where the branch ended, until a new answer displaces it."
    )

    selection = ExactJSONField(null=True, help_text="The selection card.")
    notices = ExactJSONField(default=list, help_text="Such as what was left out of the context.")

    # Summed over rounds, as the provider reported them.
    rounds = models.PositiveIntegerField(default=0)
    input_tokens = models.PositiveBigIntegerField(default=0, help_text="Cached ones included.")
    cached_tokens = models.PositiveBigIntegerField(default=0)
    output_tokens = models.PositiveBigIntegerField(default=0)
    usage_is_estimate = models.BooleanField(
        default=False, help_text="A reply ended before its provider reported any."
    )
    cost = models.DecimalField(
        max_digits=16,
        decimal_places=8,
        null=True,
        help_text="Null if the model has no known price.",
    )
    tool_cost = models.DecimalField(max_digits=16, decimal_places=8, default=0)
    # How much of the model's use has been added to budgets. Calls pay for themselves.
    charged_tokens = models.PositiveBigIntegerField(default=0)
    charged_cost = models.DecimalField(max_digits=16, decimal_places=8, default=0)

    selection_ms = models.FloatField(default=0)
    first_token_ms = models.FloatField(default=0)
    writing_ms = models.FloatField(default=0, help_text="Spent writing arguments.")
    tools_ms = models.FloatField(default=0)
    total_ms = models.FloatField(default=0)

    class Meta:
        indexes = [
            models.Index(fields=["user", "created"], name="turns_by_user"),
            models.Index(fields=["user"], condition=models.Q(state="running"), name="running"),
            models.Index(fields=["created"], condition=models.Q(queued=True), name="queued_turns"),
            models.Index(
                fields=["key_digest"], condition=~models.Q(key_digest=""), name="turns_by_key"
            ),
            models.Index(
                fields=["history_digest", "-created"],
                condition=models.Q(history_digest__isnull=False),
                name="turns_by_history",
            ),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["user", "request_digest"],
                condition=~models.Q(request_digest=""),
                name="one_turn_per_request",
            )
        ]

    def __str__(self) -> str:
        return str(self.id)

    @property
    def total_cost(self) -> Decimal | None:
        """The cost of the model plus that of the tools, or None if neither has a known price."""
        return (self.cost or 0) + self.tool_cost if self.tool_cost else self.cost


class Message(models.Model):
    """A user's message, or one reply of the model. A reply's calls are `tools.Call` rows."""

    class Role(models.TextChoices):
        USER = "user"
        ASSISTANT = "assistant"

    number = models.BigAutoField(primary_key=True)
    id = models.UUIDField(default=uuid.uuid4, unique=True)
    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="messages")
    turn = models.ForeignKey(Turn, models.CASCADE, related_name="messages")
    created = models.DateTimeField(default=timezone.now)
    parent = models.UUIDField(null=True, help_text="The message before it on its branch.")
    visited = models.DateTimeField(db_default=Now(), help_text="When a branch last ended here.")
    role = models.CharField(max_length=10, choices=Role)
    text = models.TextField(blank=True)
    is_imported = models.BooleanField(
        default=False, db_default=False, help_text="It came in a /v1 client's history."
    )
    time_zone = models.TextField(blank=True, help_text="Its user's, when they sent it.")
    reasoning = models.TextField(blank=True)
    native = ExactJSONField(default=dict, help_text="What only its own provider needs back.")
    tools = models.JSONField(
        default=list, db_default=[], help_text="The names of the tools added after it."
    )
    restarts_tools = models.BooleanField(
        default=False, db_default=False, help_text="Those tools replace all earlier ones."
    )
    continued_by = models.UUIDField(
        null=True, help_text="For a reply whose calls waited: the turn that went on from it."
    )

    class Meta:
        ordering = ["number"]

    def __str__(self) -> str:
        return str(self.id)


class Attachment(models.Model):
    """A stored file attached to a message, with the preview and notes that the model is given."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    message = models.ForeignKey("Message", models.CASCADE, related_name="attachments")
    position = models.PositiveSmallIntegerField()
    stored = models.ForeignKey("tools.StoredItem", models.CASCADE, related_name="+")
    name = models.TextField()
    preview = models.TextField(blank=True, help_text="Sent in place of a text that is too long.")
    left_out = models.TextField(blank=True, help_text="What it holds that the text lacks.")
    note = models.TextField(blank=True, help_text="How it was read, such as in which encoding.")
    pages = models.PositiveIntegerField(default=1)

    class Meta:
        ordering = ["position"]

    def __str__(self) -> str:
        return self.name


class SelectionFeedback(models.Model):
    """A user's report that a turn was offered the wrong tools. It lets admins read that message."""

    turn = models.OneToOneField(Turn, models.CASCADE, primary_key=True, related_name="feedback")
    message = models.ForeignKey(Message, models.CASCADE, related_name="+")
    created = models.DateTimeField(default=timezone.now)
    handled = models.BooleanField(default=False, help_text="An admin has dealt with it.")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Wrong tools in {self.turn_id}"


class Dashboard(Turn):
    """A proxy model that gives the dashboard an entry in the admin's menu, and a permission."""

    class Meta:
        proxy = True
        default_permissions = ["view"]
        verbose_name_plural = "dashboard"
