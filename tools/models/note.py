from django.conf import settings
from django.db import models


class Note(models.Model):
    """Something that a user asked the assistant to remember. Only that user's calls read it."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="notes")
    text = models.TextField()
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.text[:60]
