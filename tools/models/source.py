from datetime import timedelta
from urllib.parse import urlsplit

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import MaxLengthValidator
from django.db import models
from django.utils import timezone

from tools.encryption import EncryptedCharField, EncryptedJSONField, validate_keys


def validate_url(url: str) -> None:
    """Raise `ValidationError` unless the URL is a full http(s) address without a password.

    Django's own validator would refuse intranet hosts that have no dot.
    """
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.isprintable() or set(parts.netloc) & set("{} \\"):
        raise ValidationError("Give a full address, such as https://api.example.com/v1.")
    if "@" in parts.netloc:
        raise ValidationError("Keep passwords out of the address: add a credential to the source.")


class Source(models.Model):
    """An MCP server, HTTP API or Python package that provides tools and runs their calls."""

    name = models.SlugField(max_length=64, unique=True)
    kind = models.CharField(max_length=20, help_text="The name of a module in tools.sources.")
    url = EncryptedCharField(
        "URL",
        max_length=2000,
        blank=True,
        validators=[validate_url],
        help_text="Where calls are sent. No sync changes it.",
    )
    document_url = EncryptedCharField(
        "document URL",
        max_length=2000,
        blank=True,
        validators=[validate_url],
        help_text="The OpenAPI document or tool list that each sync reads.",
    )
    sealed_document_keys = models.TextField(blank=True, editable=False)
    # The credential form's values, but for the secret, from the document's security schemes.
    suggested_credential = models.JSONField(default=dict, blank=True, editable=False)
    config = EncryptedJSONField(default=dict, blank=True)
    # The variables that `toolcrib apply` read secrets from, by each secret's hash.
    variable_names = EncryptedJSONField(default=dict, blank=True, editable=False)
    notes = models.TextField(
        blank=True,
        default="",
        validators=[MaxLengthValidator(2000)],
        help_text="Facts that the model needs to use these tools, such as the team's repository. "
        "It reads them in every request of everyone who has one of the tools.",
    )
    trust_hints = models.BooleanField(
        default=False,
        help_text="New tools that the source calls read-only then run without approval. Mark those "
        "that are already here in the list of tools. Unticking makes all need approval at once, "
        "except those that an admin marked.",
    )
    warm = models.BooleanField(default=False, help_text="Opt those reads in to warming.")
    look_ups = models.BooleanField(
        "look-ups",
        default=True,
        db_default=True,
        help_text="Read the record that a waiting write touches, so that its card can name it.",
    )
    groups = models.ManyToManyField(
        "auth.Group",
        blank=True,
        related_name="sources",
        help_text="Each new tool is granted to these groups when it arrives.",
    )

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        validate_keys()

    @property
    def location(self) -> str:
        """The source's URL, or its command line, for telling whether two sources are the same."""
        parts = self.url.rstrip("/"), self.config.get("command"), self.config.get("args")
        return " ".join(str(part) for part in parts if part)

    @property
    def destination(self) -> object:
        """The values that decide where calls are sent. A change voids waiting approvals."""
        return [self.kind, self.url, self.config]


class DeletedSource(models.Model):
    """A record of a deleted source's id and name, so that rules still apply if it returns."""

    name = models.SlugField(max_length=64)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.name


class SourceChange(models.Model):
    """One import or sync that changed a source's tools."""

    source = models.ForeignKey(Source, models.CASCADE, related_name="changes")
    created = models.DateTimeField(default=timezone.now)  # Also that of its tools' history rows.
    names = models.JSONField(default=dict)  # Of the tools, by what happened to them.
    notes = models.JSONField(default=list)

    class Meta:
        ordering = ["-created"]
        default_permissions = ()

    def __str__(self) -> str:
        return ", ".join(f"{len(names):,} {action}" for action, names in self.names.items())


class SyncState(models.Model):
    """The outcome of a source's latest import or sync, kept apart from the cached registry."""

    source = models.OneToOneField(Source, models.CASCADE, related_name="sync_state")
    started = models.DateTimeField(default=timezone.now)
    finished = models.DateTimeField(null=True)
    error = models.TextField(blank=True)
    summary = models.TextField(blank=True)
    skipped = models.JSONField(default=dict)
    notes = models.JSONField(default=list)

    def __str__(self) -> str:
        return "Running" if self.running else self.error or self.summary

    @property
    def running(self) -> bool:
        """Whether a sync is under way. One far past its time limit counts as dead."""
        limit = timedelta(seconds=settings.TOOLCRIB_LISTING_SECONDS * 3)
        return self.finished is None and timezone.now() - self.started < limit
