import uuid
from datetime import timedelta

from django.conf import settings
from django.db import models
from django.utils import timezone

CLIENT_MEMORY = timedelta(hours=24)  # How long an MCP client is taken to remember what it has read.


class Channel(models.TextChoices):
    """Where a call came from: chat, code, an MCP client and so on."""

    CHAT = "chat"
    CODE = "code"
    MCP = "mcp", "MCP client"
    ADMIN = "admin", "Try it"
    PLAN = "plan"
    LOOK_UP = "look_up", "Look-up"
    UNDO = "undo"
    AGAIN = "again", "Brought back"


class Workspace(models.Model):
    """The context that calls and files belong to: a conversation, an MCP client, or "Try it".

    It outlives a deleted conversation or user and a revoked token, so that the log stays whole.
    """

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.DO_NOTHING, related_name="workspaces", db_constraint=False
    )
    channel = models.CharField(max_length=10, choices=Channel, default=Channel.CHAT)
    name = models.TextField(blank=True, help_text="What its user calls an MCP client.")
    # No foreign key: deleting the assistant must not give it all of its user's tools.
    assistant_id = models.BigIntegerField(null=True)
    parent = models.ForeignKey(
        "self",
        models.DO_NOTHING,
        null=True,
        db_index=False,
        related_name="+",
        help_text="For a routine's run: the routine's workspace, whose allowances hold here too.",
    )
    expires = models.DateTimeField(null=True, help_text="From then on, none of its calls is sent.")
    sources_read = models.JSONField(
        default=dict, help_text="When data from each source was last read in it, as a Unix time."
    )
    last_numbers = models.JSONField(
        default=dict, db_default={}, help_text="The last handle that it gave each kind of item."
    )

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(
                fields=["user"], condition=models.Q(channel="admin"), name="one_for_trying"
            )
        ]

    def __str__(self) -> str:
        return str(self.id)

    @property
    def is_open(self) -> bool:
        return self.expires is None or self.expires > timezone.now()

    @property
    def conversation_id(self) -> uuid.UUID | None:
        """The id of the workspace's conversation, which equals its own, or None if it has none."""
        return self.id if self.channel == Channel.CHAT else None

    @property
    def remembered_sources(self) -> set[str]:
        """The sources read in this workspace whose data may still be in a model's context."""
        if self.channel == Channel.ADMIN:
            return set()
        since = 0 if self.conversation_id else (timezone.now() - CLIENT_MEMORY).timestamp()
        return {source for source, when in self.sources_read.items() if when > since}
