import uuid

from django.db import models


class Attachment(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    message = models.ForeignKey("Message", models.CASCADE, related_name="attachments")
    position = models.PositiveSmallIntegerField()
    name = models.TextField()
    media_type = models.CharField(max_length=100)
    size = models.PositiveBigIntegerField()
    file = models.FileField(upload_to="attachments/")
    text = models.TextField(blank=True, help_text="Empty if the model is sent the file itself.")

    class Meta:
        ordering = ["position"]

    def __str__(self) -> str:
        return self.name
