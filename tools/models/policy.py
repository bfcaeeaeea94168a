"""Rules and assistants. Both only narrow what a user's grants allow."""

from collections.abc import Collection
from functools import cached_property
from typing import Any, Protocol

from django.core.exceptions import ValidationError
from django.db import models

from tools.db import ExactJSONField
from tools.models.source import Source
from tools.schemas.limits import plain_name, validate_limits
from tools.text import compact

SOURCE_PREFIX = "source:"


class NamedTool(Protocol):
    """The attributes of a tool that policies read. It avoids a circular import of `Tool`."""

    @property
    def name(self) -> str: ...
    @property
    def source(self) -> Source: ...
    @property
    def argument_names(self) -> frozenset[str]: ...


def validate_texts(texts: Any) -> None:
    if not isinstance(texts, list) or not all(isinstance(t, str) and t.strip() for t in texts):
        raise ValidationError("Give a list of texts, none of them empty.")


class Policy(models.Model):
    """The base of rules and assistants: a set of tools, and the people it applies to.

    Tools are kept by name, so a tool that is deleted and imported again is still covered.
    """

    NAMING = ["tools"]  # The fields that hold tools' names.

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

    @property
    def naming(self) -> list[Any]:
        """The policy's fields that hold tool names, for comparing before and after an edit."""
        return [getattr(self, field) for field in self.NAMING]

    def applies_to(self, tool: NamedTool) -> bool:
        return self.covers(tool=tool.name, source=tool.source.name)

    def cover(self, earlier: NamedTool, later: NamedTool) -> bool:
        """Add a changed tool's name to the policy if the change would take it out of the policy.

        Returns whether the name was added.
        """
        if is_needed := self.applies_to(earlier) and not self.applies_to(later):
            self.tools.append(later.name)
            vars(self).pop("_tool_names", None)
        return is_needed

    def is_for(self, groups: Collection[int]) -> bool:
        return self.everyone or not self._group_ids.isdisjoint(groups)

    @cached_property
    def _tool_names(self) -> frozenset[str]:
        return frozenset(self.tools)

    @cached_property
    def _group_ids(self) -> frozenset[int]:
        return frozenset(group.pk for group in self.groups.all())


class Rule(Policy):
    """An admin's rule that limits tools' arguments, requires a second approver, or both."""

    NAMING = ["tools", "successors", "exempt", "ended", "lost_arguments"]

    arguments = ExactJSONField(
        default=dict,
        blank=True,
        validators=[validate_limits],
        help_text='A JSON Schema for each argument, such as {"repo": {"enum": ["support"]}}. '
        "A tool that has the argument must be given it.",
    )
    exempt = models.JSONField(
        default=list,
        blank=True,
        validators=[validate_texts],
        help_text="Names of tools that may run although they have none of these arguments. "
        "The others are withheld from the people under this rule.",
    )
    # These two keep an older configuration file from undoing what a sync, rename or deletion did:
    # the names that took over from each name in `tools`, and the names that left `exempt`.
    successors = models.JSONField(default=dict, blank=True, editable=False)
    ended = models.JSONField(default=list, blank=True, editable=False)
    # Whether an upgrade wrote `exempt`, and no admin has set it since.
    exempted_by_upgrade = models.BooleanField(default=False, editable=False)
    # By a tool's name, the limited arguments that it once had. It is withheld until they return.
    lost_arguments = models.JSONField(default=dict, blank=True, editable=False)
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

    def lacked_by(self, tool: NamedTool) -> list[str]:
        """The names of the arguments that this rule limits and the tool does not have."""
        return [name for name in self.arguments if plain_name(name) not in tool.argument_names]

    def withholds(self, tool: NamedTool) -> bool:
        """Whether the rule blocks a tool that lacks all the limited arguments, or has lost one."""
        if not (lacked := self.lacked_by(tool)) or tool.name in self.exempt:
            return False
        lost = self.lost_arguments.get(tool.name, ())
        return len(lacked) == len(self.arguments) or any(name in lost for name in lacked)

    def follow(self, earlier: NamedTool, later: NamedTool) -> bool:
        """Update the rule so that it still limits a changed tool. Return whether it changed."""
        if not self.applies_to(earlier):
            return False
        before = list(self.tools), list(self.exempt), self.lost_arguments.get(later.name, [])
        if self.cover(earlier, later):
            for name in {earlier.name, SOURCE_PREFIX + earlier.source.name}.intersection(before[0]):
                self.note_successor(name, later.name)
        lacked, lacked_before = self.lacked_by(later), self.lacked_by(earlier)
        if just_lost := [name for name in lacked if name not in lacked_before]:
            self.end_exemption(later.name)
        known = {*just_lost, *self.lost_arguments.get(earlier.name, ()), *before[2]}
        if lost := [name for name in lacked if name in known]:
            self.lost_arguments[later.name] = lost
        else:
            self.lost_arguments.pop(later.name, None)
        return before != (self.tools, self.exempt, lost)

    def note_successor(self, old: str, new: str) -> None:
        """Record that the tool name `new` replaces `old`, and any names that `old` replaced."""
        for name in [old, *(name for name, later in self.successors.items() if old in later)]:
            self.successors[name] = sorted({*self.successors.get(name, ()), new})

    def end_exemption(self, name: str) -> None:
        if name in self.exempt:
            self.exempt = [other for other in self.exempt if other != name]
            self.ended = sorted({*self.ended, name})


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
