from django.conf import settings
from django.db import models
from django.utils import timezone

from tools.encryption import EncryptedCharField
from tools.models import Workspace


class Routine(models.Model):
    """A message that is sent for its owner on a schedule, or whenever a webhook arrives.

    Its workspace, which has the same id, holds its allowances and is the parent of each run's
    workspace.
    """

    class Notify(models.TextChoices):
        LINK = "link", "A link after every run"
        ANSWER = "answer", "The answer after every run"
        PROBLEMS = "problems", "A link when a run waits or fails"

    workspace = models.OneToOneField(Workspace, models.CASCADE, primary_key=True, db_column="id")
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="routines", verbose_name="owner"
    )
    created = models.DateTimeField(default=timezone.now)
    name = models.CharField(max_length=100)
    text = models.TextField()
    model = models.TextField(blank=True, help_text="By default, the assistant's or your first.")
    assistant = models.TextField(blank=True)

    schedule = models.CharField(
        max_length=200, blank=True, help_text="Five-field cron, in the owner's time zone."
    )
    next_run = models.DateTimeField(null=True, db_index=True)
    time_zone = models.TextField(blank=True, help_text="The owner's, when `next_run` was set.")

    on_webhook = models.BooleanField(default=False)
    hook_digest = models.CharField(max_length=64, null=True, unique=True)  # noqa: DJ001
    hook_secret = EncryptedCharField(
        max_length=500, blank=True, help_text="If set, each delivery must be signed with it."
    )

    enabled = models.BooleanField(default=True)
    paused_because = models.TextField(blank=True, help_text="Unless its owner paused it.")
    paused_by_admin = models.BooleanField(default=False, help_text="Its owner can't resume it.")
    failures = models.PositiveIntegerField("failures in a row", default=0)
    # The API tokens that made or changed it. Revoking any of them pauses it.
    tokens = models.ManyToManyField("Token", related_name="routines")

    notify = models.CharField(max_length=10, choices=Notify, default=Notify.LINK)
    destination = models.ForeignKey(
        "Destination", models.SET_NULL, null=True, help_text="By default, the owner's usual one."
    )

    class Meta:
        ordering = ["name", "created"]

    def __str__(self) -> str:
        return self.name


class Run(models.Model):
    """One execution of a routine. Once started, it has a conversation."""

    class State(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        WAITING = "waiting"
        FINISHED = "finished"
        FAILED = "failed"

    class Trigger(models.TextChoices):
        SCHEDULE = "schedule"
        WEBHOOK = "webhook"
        MANUAL = "manual"

    routine = models.ForeignKey(Routine, models.CASCADE, related_name="runs", db_index=False)
    trigger = models.CharField(max_length=10, choices=Trigger)
    key = models.TextField(help_text="Its due time, or a digest of its delivery's id.")
    created = models.DateTimeField(default=timezone.now)
    file_name = models.TextField(blank=True)
    body = models.TextField(blank=True, help_text="A delivery's, until the run starts.")
    depth = models.PositiveIntegerField(
        default=0, help_text="How many runs led to it, each seeming to trigger the next."
    )
    conversation = models.OneToOneField("Conversation", models.SET_NULL, null=True)
    state = models.CharField(max_length=10, choices=State, default=State.QUEUED)
    error = models.TextField(blank=True)
    ended = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["routine", "key"], name="one_run_a_key")]
        indexes = [
            models.Index(fields=["routine", "-created"], name="runs_by_routine"),
            models.Index(fields=["state"], condition=models.Q(ended=None), name="open_runs"),
        ]

    def __str__(self) -> str:
        return str(self.pk)


class RoutinePolicy(models.Model):
    """The setting for who may have routines. There is one row at most; without it everyone may."""

    id = models.PositiveSmallIntegerField(primary_key=True, default=1, editable=False)
    everyone = models.BooleanField(default=True, help_text="Whatever their groups.")
    groups = models.ManyToManyField("auth.Group", blank=True, related_name="routine_policies")

    class Meta:
        verbose_name = verbose_name_plural = "who may have routines"

    def __str__(self) -> str:
        return "Who may have routines"
