"""Monthly caps on spending, and what has been spent."""

from django.conf import settings
from django.core.validators import MinValueValidator
from django.db import models


class Budget(models.Model):
    """A monthly limit on the tokens or dollars that one user, or a whole group, may spend."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, null=True, blank=True)
    group = models.OneToOneField("auth.Group", models.CASCADE, null=True, blank=True)
    tokens = models.PositiveBigIntegerField(null=True, blank=True, help_text="Input plus output.")
    cost = models.DecimalField(
        max_digits=12,
        decimal_places=2,
        null=True,
        blank=True,
        validators=[MinValueValidator(0)],
        help_text="In US dollars, for models and tools.",
    )

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=models.Q(user=None) ^ models.Q(group=None),
                name="budget_has_one_holder",
                violation_error_message="Choose either a user or a group.",
            )
        ]

    def __str__(self) -> str:
        return f"Budget of {self.user or self.group}"


class Spend(models.Model):
    """The running total of tokens and dollars that a user or a group has spent in a month."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True, db_index=False)
    group = models.ForeignKey("auth.Group", models.CASCADE, null=True, db_index=False)
    month = models.DateField()
    tokens = models.PositiveBigIntegerField()
    cost = models.DecimalField(max_digits=16, decimal_places=8)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["user", "month"], name="one_total_a_month"),
            models.UniqueConstraint(fields=["group", "month"], name="one_group_total_a_month"),
        ]

    def __str__(self) -> str:
        return f"{self.user or self.group} in {self.month:%B %Y}"
