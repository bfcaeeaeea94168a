import hashlib

from django.conf import settings
from django.db import models
from django.utils import timezone

from tools.models import Assistant, Workspace


class Secret(models.Model):
    """Something that proves who its bearer is, until it expires. Only its hash is kept."""

    digest = models.CharField(max_length=64, unique=True, editable=False)
    expires = models.DateTimeField()

    class Meta:
        abstract = True

    @property
    def expired(self) -> bool:
        return self.expires <= timezone.now()

    @staticmethod
    def digest_of(secret: str) -> str:
        # A secret is long and random, so a slow password hash would add nothing.
        return hashlib.sha256(secret.encode()).hexdigest()


class Token(Secret):
    """A bearer token for one of /api, /mcp and /v1. Only one for /api can approve a call."""

    class Scope(models.TextChoices):
        API = "api", "The API"
        TOOLS = "tools", "MCP clients"
        CHAT = "chat", "OpenAI-compatible clients"

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    scope = models.CharField(max_length=10, choices=Scope, default=Scope.API, db_default="api")
    # Holds an MCP client's results and waiting calls. It stays, for the log, once this is revoked.
    workspace = models.ForeignKey(Workspace, models.CASCADE, null=True, editable=False)
    # The token that created this one. Revoking that revokes this too.
    made_by = models.ForeignKey(
        "self", models.SET_NULL, null=True, editable=False, related_name="+"
    )
    granted_to = models.TextField(
        default="",
        db_default="",
        editable=False,
        help_text="For a client that signed in with OAuth: where its access was sent.",
    )
    created = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        verbose_name = "API token"

    def __str__(self) -> str:
        return self.name

    @property
    def assistant(self) -> str:
        """The name of the assistant whose tools this token is limited to, or "" if it has none."""
        if self.workspace is None or self.workspace.assistant_id is None:
            return ""
        return str(Assistant.objects.filter(pk=self.workspace.assistant_id).first() or "(deleted)")


class SignInLink(Secret):
    """A one-time link that signs a user in. A user's new link replaces their last."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Sign-in link of {self.user}"


class CacheEntry(models.Model):
    """The table of Django's database cache, declared so that `migrate` creates it."""

    cache_key = models.CharField(max_length=255, primary_key=True)
    value = models.TextField()
    expires = models.DateTimeField(db_index=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.cache_key
