from django.db import models


class Source(models.Model):
    """Where tools come from, and where their calls go."""

    name = models.SlugField(max_length=64, unique=True)
    kind = models.CharField(max_length=20, help_text="The name of a module in tools.sources.")
    url = models.CharField(max_length=2000, blank=True, help_text="Where calls are sent.")
    config = models.JSONField(default=dict, blank=True)
    trust_hints = models.BooleanField(
        default=False, help_text="Believe the source when it says that a tool only reads."
    )

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def destination(self) -> object:
        """All that decides where a call ends up. A change here voids waiting approvals."""
        return [self.kind, self.url, self.config]
