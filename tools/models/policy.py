"""Rules and assistants. Both only narrow what a user's grants allow."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models
from django.db.models.signals import pre_save
from django.dispatch import receiver

from tools.db import ExactJSONField
from tools.schemas.limits import validate_limits
from tools.text import compact

SOURCE_PREFIX = "source:"


def validate_texts(texts: Any) -> None:
    if not isinstance(texts, list) or not all(isinstance(t, str) and t.strip() for t in texts):
        raise ValidationError("Give a list of texts, none of them empty.")


class Policy(models.Model):
    """The base of rules and assistants: a set of tools, and the people it applies to.

    Tools are kept by name, so a tool that is deleted and imported again is still covered.
    """

    name = models.SlugField(max_length=64, unique=True)
    all_tools = models.BooleanField(default=False, help_text="Whatever is listed below.")
    tools = models.JSONField(
        default=list,
        blank=True,
        validators=[validate_texts],
        help_text="Names of tools, or source:NAME for all that a source has now and later.",
    )
    # Not "no groups", since deleting a group would then widen it.
    everyone = models.BooleanField(default=False, help_text="Whatever their groups.")
    groups = models.ManyToManyField("auth.Group", blank=True, related_name="%(class)ss")

    class Meta:
        abstract = True
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def covers(self, *, tool: str, source: str) -> bool:
        names = (tool, SOURCE_PREFIX + source)
        return self.all_tools or not self._tool_names.isdisjoint(names)

    def is_for(self, groups: Collection[int]) -> bool:
        return self.everyone or not self._group_ids.isdisjoint(groups)

    @cached_property
    def _tool_names(self) -> frozenset[str]:
        return frozenset(self.tools)

    @cached_property
    def _group_ids(self) -> frozenset[int]:
        return frozenset(group.pk for group in self.groups.all())


class Rule(Policy):
    """Limits the arguments of calls, or has them approved by a second person, or both."""

    arguments = ExactJSONField(
        default=dict,
        blank=True,
        validators=[validate_limits],
        help_text='A JSON Schema for each argument, such as {"repo": {"enum": ["support"]}}. '
        "A tool that has the argument must be given it.",
    )
    approvers = models.ForeignKey(
        "auth.Group",
        models.PROTECT,
        null=True,
        blank=True,
        related_name="rules_to_approve",
        help_text="Each call then waits for a member of this group other than whoever asked.",
    )

    def clean(self) -> None:
        if not self.arguments and self.approvers_id is None:
            raise ValidationError("Limit an argument or name approvers, or the rule does nothing.")

    @cached_property
    def arguments_text(self) -> str:
        return compact(self.arguments)


class Assistant(Policy):
    """A prompt, a model and a set of tools, which people pick when they start a conversation."""

    title = models.CharField(max_length=100, blank=True, help_text="Shown in place of the name.")
    enabled = models.BooleanField(
        default=True, help_text="While this is off, its conversations can only be read."
    )
    prompt = models.TextField(blank=True, help_text="Follows the site's system prompt.")
    model = models.CharField(
        max_length=200, blank=True, help_text="Used unless the user asks for another."
    )
    suggestions = models.JSONField(
        default=list,
        blank=True,
        validators=[validate_texts],
        help_text="A few opening messages to offer.",
    )


@receiver(pre_save, sender="tools.Tool")
@receiver(pre_save, sender="tools.Source")
def follow_rename(sender: Any, instance: Any, **kwargs: Any) -> None:
    """Update the rules and assistants that name a tool or source when it is renamed."""
    if "name" not in (kwargs.get("update_fields") or ["name"]):  # Its name may be out of date.
        return
    old = instance.pk and sender.objects.filter(pk=instance.pk).values_list("name").first()
    if not old or old[0] == instance.name:
        return
    prefix = SOURCE_PREFIX if sender._meta.model_name == "source" else ""
    before, after = prefix + old[0], prefix + instance.name
    # An assistant that lists the new name meant something since deleted, and must not gain this.
    for assistant in Assistant.objects.filter(tools__contains=[after]):
        assistant.tools = [name for name in assistant.tools if name != after]
        assistant.save(update_fields=["tools"])
    for model in (Rule, Assistant):
        for policy in model.objects.filter(tools__contains=[before]):
            policy.tools = [after if name == before else name for name in policy.tools]
            policy.save(update_fields=["tools"])
