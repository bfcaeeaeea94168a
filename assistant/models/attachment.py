import uuid

from django.db import models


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
