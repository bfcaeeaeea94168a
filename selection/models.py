from typing import Any

from django.conf import settings
from django.db import models
from pgvector.django import VectorField

from tools.models import Source, Tool
from tools.signals import announce_change

MAX_EXAMPLE_CHARACTERS = 2000


class Embedding(models.Model):
    """The stored vectors of a tool's text and requests, with hashes that show if they are stale."""

    # Without a constraint, a tool can be deleted while it is being embedded.
    tool = models.OneToOneField(Tool, models.CASCADE, primary_key=True, db_constraint=False)
    model = models.TextField()
    text_digest = models.CharField(max_length=32)
    requests_digest = models.CharField(max_length=32)
    vectors = models.BinaryField(default=bytes, help_text="Rows of half-precision floats.")
    dimensions = models.PositiveIntegerField(default=0, help_text="The length of a row.")
    requests = models.JSONField(default=list, help_text="What the last rows were made from.")

    def __str__(self) -> str:
        return f"Embedding of {self.tool}"


class Example(models.Model):
    """An example of a message that needs a tool, added by an admin to improve ranking."""

    tool = models.ForeignKey(Tool, models.CASCADE, related_name="examples")
    text = models.TextField("request", max_length=MAX_EXAMPLE_CHARACTERS)
    conversation_id = models.UUIDField(
        "conversation",
        null=True,
        editable=False,
        db_index=True,
        help_text="If it was taken from one, it is deleted with it.",
    )

    class Meta:
        verbose_name = "example request"

    def __str__(self) -> str:
        return self.text[:80]

    def save(self, *args: Any, **kwargs: Any) -> None:
        super().save(*args, **kwargs)
        announce_change()

    def delete(self, *args: Any, **kwargs: Any) -> tuple[int, dict[str, int]]:
        deleted = super().delete(*args, **kwargs)
        announce_change()
        return deleted


class Profile(models.Model):
    """A tool's typical requests, frequency of use and prerequisites. Save with `save_profiles`."""

    class Use(models.IntegerChoices):
        RARE = 1
        OCCASIONAL = 2
        EVERYDAY = 3

    tool = models.OneToOneField(Tool, models.CASCADE, primary_key=True, related_name="profile")
    use = models.PositiveSmallIntegerField(choices=Use, help_text="How often people need it.")
    requests = models.JSONField(default=list, help_text="What people say when they need it.")
    needs = models.JSONField(
        default=list, blank=True, help_text="The names of the tools that are usually called first."
    )
    tool_digest = models.CharField(
        max_length=32, editable=False, help_text="Of the tool's text when this was written."
    )
    edited = models.BooleanField(
        default=False, help_text="An admin wrote this, so no model will replace it."
    )

    def __str__(self) -> str:
        return f"Profile of {self.tool}"

    def delete(self, *args: Any, **kwargs: Any) -> tuple[int, dict[str, int]]:
        deleted = super().delete(*args, **kwargs)
        announce_change()
        return deleted


class ProfileWriting(models.Model):
    """The progress, cost and errors of writing one source's profiles."""

    source = models.OneToOneField(
        Source, models.CASCADE, primary_key=True, related_name="profile_writing"
    )
    automatic = models.BooleanField(default=True, help_text="Otherwise it waits for an admin.")
    tokens = models.PositiveBigIntegerField(default=0, help_text="Input plus output, so far.")
    cost = models.DecimalField(
        max_digits=16, decimal_places=8, null=True, help_text="Null while no price is known."
    )
    error = models.TextField(blank=True)
    failures = models.PositiveIntegerField(default=0, help_text="Of the provider, in a row.")
    retry_at = models.DateTimeField(null=True)
    given_up = models.JSONField(default=list, help_text="Ids of tools that got no valid profile.")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Writing the profiles of {self.source}"


class ProfileLanguages(models.Model):
    """The languages, besides English, to write profiles' requests in. There is at most one row."""

    id = models.PositiveSmallIntegerField(primary_key=True, default=1, editable=False)
    names = models.JSONField(default=list)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return ", ".join(self.names)

    @classmethod
    def current(cls) -> list[str]:
        return cls.objects.values_list("names", flat=True).first() or []


class Lesson(models.Model):
    """The vector of a message that led to a successful call, used in its author's rankings only."""

    call = models.UUIDField(primary_key=True)
    tool = models.ForeignKey(Tool, models.CASCADE, related_name="lessons")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    conversation_id = models.UUIDField("conversation", db_index=True)
    called = models.DateTimeField()
    model = models.TextField()
    vector = VectorField()

    def __str__(self) -> str:
        return f"Lesson for {self.tool}"


class Playground(Embedding):
    """A proxy model that gives the playground page an admin entry and a permission."""

    class Meta:
        proxy = True
        default_permissions = ["view"]
        verbose_name_plural = "playground"


class SelectionReport(Embedding):
    """A proxy model that gives the selection report an admin entry and a permission."""

    class Meta:
        proxy = True
        default_permissions = ["view"]
        verbose_name_plural = "selection report"
