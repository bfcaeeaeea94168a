import hashlib

from django.conf import settings
from django.db import models
from django.utils import timezone


class Token(models.Model):
    """An API token. Only its hash is kept."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created = models.DateTimeField(default=timezone.now, editable=False)
    expires = models.DateTimeField()

    def __str__(self) -> str:
        return self.name

    @staticmethod
    def digest_of(secret: str) -> str:
        # A token is long and random, so a slow password hash would add nothing.
        return hashlib.sha256(secret.encode()).hexdigest()
