import uuid
from typing import Any

from django.db import models, transaction
from django.dispatch import receiver


class Attachment(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    message = models.ForeignKey("Message", models.CASCADE, related_name="attachments")
    position = models.PositiveSmallIntegerField()
    name = models.TextField()
    media_type = models.CharField(max_length=100)
    size = models.PositiveBigIntegerField()
    file = models.FileField(upload_to="attachments/")
    text = models.TextField(blank=True, help_text="What could be read from it.")
    left_out = models.TextField(blank=True, help_text="What it holds that the text lacks.")
    sent = models.FileField(
        upload_to="attachments/",
        blank=True,
        help_text="For models that take it: the file itself, or a smaller copy of an image.",
    )
    pages = models.PositiveIntegerField(default=1)

    class Meta:
        ordering = ["position"]

    def __str__(self) -> str:
        return self.name


@receiver(models.signals.post_delete, sender=Attachment)
def delete_stored_files(instance: Attachment, **kwargs: Any) -> None:
    """A signal, since nothing else hears of a row that a cascade deletes."""

    def delete() -> None:
        for name in filter(None, {instance.file.name, instance.sent.name}):
            instance.file.storage.delete(name)

    transaction.on_commit(delete, robust=True)
