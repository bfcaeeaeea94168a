import uuid

from django.db import models
from django.utils import timezone

from assistant.models.conversation import Conversation
from tools.db import ExactJSONField


class Share(models.Model):
    """A copy of a conversation's current branch, which signed-in people with its link may read."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="shares")
    created = models.DateTimeField(default=timezone.now)
    everyone = models.BooleanField(
        default=False, help_text="Kept apart from the groups, so that deleting one opens nothing."
    )
    groups = models.ManyToManyField("auth.Group", related_name="shares")
    group_names = models.JSONField(
        default=list, help_text="As its owner gave them, so as not to show which groups exist."
    )
    with_results = models.BooleanField(default=False)
    snapshot = ExactJSONField(help_text="Only what its readers may see.")
    digest = models.CharField(max_length=64, help_text="Of the snapshot.")
    files = models.ManyToManyField(
        "tools.StoredItem", related_name="+", help_text="Those that its readers may download."
    )

    def __str__(self) -> str:
        return f"Shared on {self.created:%Y-%m-%d}"
