from collections.abc import Iterable

from django.core.validators import MinValueValidator
from django.db import models

from tools.db import ExactJSONField
from tools.schemas.limits import validate_limits


class Allowance(models.Model):
    """An approval given in advance, by an admin or a user, for calls within set limits."""

    name = models.SlugField(max_length=64)
    # Not by name, as a rule has them: a tool that takes this one's name must not inherit this.
    tools = models.ManyToManyField("Tool", related_name="allowances")
    # The names that no longer mean the tool that was allowed. A file can't bring them back.
    ended = models.JSONField(default=list, blank=True, editable=False)
    # Not "no groups", since deleting a group would then widen it.
    everyone = models.BooleanField(default=False, help_text="Whatever their groups.")
    groups = models.ManyToManyField("auth.Group", blank=True, related_name="allowances")
    workspace = models.ForeignKey(
        "Workspace", models.CASCADE, null=True, editable=False, related_name="allowances"
    )
    arguments = ExactJSONField(
        default=dict,
        blank=True,
        validators=[validate_limits],
        help_text="Every argument that a call may have, each with a JSON Schema. {} allows any "
        'value: {"repo": {"const": "shop"}, "index": {}}.',
    )
    per_day = models.PositiveIntegerField(
        default=100,
        validators=[MinValueValidator(1)],
        help_text="For each user, in any 24 hours. Further calls wait for approval.",
    )

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(
                fields=["name"], condition=models.Q(workspace=None), name="one_allowance_a_name"
            )
        ]

    def __str__(self) -> str:
        return self.name

    def end(self, names: Iterable[str]) -> None:
        self.ended = sorted({*self.ended, *names})
        self.save(update_fields=["ended"])

    @property
    def open_arguments(self) -> list[str]:
        """The names of the arguments that the allowance lists without limiting their values."""
        return [name for name, limit in self.arguments.items() if _is_open(limit)]


def _is_open(limit: object) -> bool:
    return limit is True or (isinstance(limit, dict) and limit.keys() <= {"type", "description"})
