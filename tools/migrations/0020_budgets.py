"""Move budgets and spending here from the assistant app, with the rights that groups have on them."""

import django.core.validators
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

MOVE = """
ALTER TABLE assistant_budget RENAME TO tools_budget;
ALTER TABLE assistant_spend RENAME TO tools_spend;
UPDATE django_content_type SET app_label = 'tools'
WHERE app_label = 'assistant' AND model IN ('budget', 'spend');
"""
CASCADE = django.db.models.deletion.CASCADE


class Migration(migrations.Migration):
    dependencies = [
        ("contenttypes", "0002_remove_content_type_name"),
        ("tools", "0019_workspaces"),
    ]

    operations = [
        migrations.RunSQL(
            [MOVE],
            state_operations=[
                migrations.CreateModel(
                    name="Budget",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True,
                                primary_key=True,
                                serialize=False,
                                verbose_name="ID",
                            ),
                        ),
                        (
                            "user",
                            models.OneToOneField(
                                blank=True,
                                null=True,
                                on_delete=CASCADE,
                                to=settings.AUTH_USER_MODEL,
                            ),
                        ),
                        (
                            "group",
                            models.OneToOneField(
                                blank=True, null=True, on_delete=CASCADE, to="auth.group"
                            ),
                        ),
                        (
                            "tokens",
                            models.PositiveBigIntegerField(
                                blank=True, help_text="Input plus output.", null=True
                            ),
                        ),
                        (
                            "cost",
                            models.DecimalField(
                                blank=True,
                                decimal_places=2,
                                help_text="In US dollars, for models and tools.",
                                max_digits=12,
                                null=True,
                                validators=[django.core.validators.MinValueValidator(0)],
                            ),
                        ),
                    ],
                    options={
                        "constraints": [
                            models.CheckConstraint(
                                condition=models.Q(
                                    ("user", None), ("group", None), _connector="XOR"
                                ),
                                name="budget_has_one_holder",
                                violation_error_message="Choose either a user or a group.",
                            )
                        ],
                    },
                ),
                migrations.CreateModel(
                    name="Spend",
                    fields=[
                        (
                            "id",
                            models.BigAutoField(
                                auto_created=True,
                                primary_key=True,
                                serialize=False,
                                verbose_name="ID",
                            ),
                        ),
                        (
                            "user",
                            models.ForeignKey(
                                db_index=False,
                                null=True,
                                on_delete=CASCADE,
                                to=settings.AUTH_USER_MODEL,
                            ),
                        ),
                        (
                            "group",
                            models.ForeignKey(
                                db_index=False, null=True, on_delete=CASCADE, to="auth.group"
                            ),
                        ),
                        ("month", models.DateField()),
                        ("tokens", models.PositiveBigIntegerField()),
                        ("cost", models.DecimalField(decimal_places=8, max_digits=16)),
                    ],
                    options={
                        "constraints": [
                            models.UniqueConstraint(
                                fields=("user", "month"), name="one_total_a_month"
                            ),
                            models.UniqueConstraint(
                                fields=("group", "month"), name="one_group_total_a_month"
                            ),
                        ],
                    },
                ),
            ],
        ),
    ]
