import uuid
from typing import Any

from django.conf import settings
from django.db import models, transaction
from django.dispatch import receiver


class StoredItem(models.Model):
    """A long tool result or a file in storage, known by a handle such as `result_1`."""

    class Kind(models.TextChoices):
        RESULT = "result"
        FILE = "file"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    workspace = models.ForeignKey(
        "Workspace",
        models.CASCADE,
        null=True,
        related_name="items",
        db_index=False,
        help_text="Null while the item is being stored.",
    )
    kind = models.CharField(max_length=10, choices=Kind)
    number = models.PositiveIntegerField(default=0, help_text="Among its workspace's of this kind.")
    expires = models.DateTimeField(null=True, help_text="Null if it goes with its conversation.")

    sources = models.JSONField(default=list, help_text="Those whose data it may hold.")

    name = models.TextField(help_text="The file name that a download or an upload is given.")
    media_type = models.TextField()
    size = models.PositiveBigIntegerField()
    content = models.FileField()
    text = models.TextField(blank=True, help_text="What could be read from a file.")
    sent = models.FileField(
        blank=True,
        help_text="For models that take it: the file itself, or a smaller copy of an image.",
    )
    sent_type = models.TextField(blank=True)
    sent_size = models.PositiveBigIntegerField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["workspace", "kind", "number"], name="one_per_handle")
        ]
        indexes = [
            models.Index(
                fields=["expires"], condition=models.Q(expires__isnull=False), name="expiring_items"
            )
        ]

    def __str__(self) -> str:
        return self.handle

    @property
    def handle(self) -> str:
        return f"{self.kind}_{self.number}"


@receiver(models.signals.post_delete, sender=StoredItem)
def delete_stored_files(instance: StoredItem, **kwargs: Any) -> None:
    """Delete a deleted item's files from storage, once the transaction commits."""
    names = {instance.content.name, instance.sent.name}

    def delete() -> None:
        for name in filter(None, names):
            instance.content.storage.delete(name)

    transaction.on_commit(delete, robust=True)
