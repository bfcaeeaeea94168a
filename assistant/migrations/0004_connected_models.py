"""Models as rows. A write to them changes the registry version, by which workers cache them."""

import django.core.validators
from django.db import migrations, models

import assistant.models.connected_model
import tools.db

TABLES = ["assistant_connectedmodel", "assistant_connectedmodel_groups"]
TRIGGER = """
CREATE TRIGGER bump_version BEFORE INSERT OR UPDATE OR DELETE ON {table}
FOR EACH STATEMENT EXECUTE FUNCTION tools_bump_version()
"""


class Migration(migrations.Migration):
    dependencies = [
        ("assistant", "0003_branches_and_spending"),
        ("tools", "0002_registry_triggers"),
        ("auth", "0012_alter_user_first_name_max_length"),
    ]

    operations = [
        migrations.CreateModel(
            name="ConnectedModel",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "name",
                    models.CharField(help_text="What people pick.", max_length=200, unique=True),
                ),
                (
                    "wire",
                    models.CharField(
                        choices=[
                            ("anthropic", "Anthropic Messages"),
                            ("openai-chat", "Chat Completions"),
                            ("openai-responses", "OpenAI Responses"),
                        ],
                        help_text="The format that it speaks.",
                        max_length=20,
                    ),
                ),
                (
                    "model",
                    models.CharField(help_text="What the provider calls it.", max_length=200),
                ),
                (
                    "base_url",
                    models.CharField(
                        max_length=500,
                        validators=[assistant.models.connected_model.validate_base_url],
                        verbose_name="address",
                    ),
                ),
                (
                    "sealed",
                    models.TextField(blank=True, editable=False, help_text="The key, encrypted."),
                ),
                (
                    "headers",
                    tools.db.ExactJSONField(
                        blank=True,
                        default=dict,
                        help_text="Sent with each request. {key} in a value stands for the key.",
                        validators=[assistant.models.connected_model.validate_headers],
                    ),
                ),
                (
                    "options",
                    tools.db.ExactJSONField(
                        blank=True,
                        default=dict,
                        help_text='Merged into each request, such as {"reasoning_effort": "low"}.',
                        validators=[assistant.models.connected_model.validate_options],
                    ),
                ),
                (
                    "context_tokens",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="In tokens. Empty means the price list's figure, or else 128,000.",
                        null=True,
                        validators=[django.core.validators.MinValueValidator(2048)],
                        verbose_name="context size",
                    ),
                ),
                ("takes_images", models.BooleanField(default=True, help_text="And scanned PDFs.")),
                (
                    "input_price",
                    models.DecimalField(
                        blank=True,
                        decimal_places=6,
                        help_text="US dollars a million. Empty means the list price.",
                        max_digits=12,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="input price",
                    ),
                ),
                (
                    "cached_price",
                    models.DecimalField(
                        blank=True,
                        decimal_places=6,
                        help_text="Empty means the input price.",
                        max_digits=12,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="cached input price",
                    ),
                ),
                (
                    "output_price",
                    models.DecimalField(
                        blank=True,
                        decimal_places=6,
                        help_text="Enter 0 in both for a model that costs nothing.",
                        max_digits=12,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="output price",
                    ),
                ),
                ("enabled", models.BooleanField(default=True)),
                (
                    "is_default",
                    models.BooleanField(
                        default=False,
                        help_text="New conversations start with it.",
                        verbose_name="default",
                    ),
                ),
                (
                    "everyone",
                    models.BooleanField(default=True, help_text="If not, only the groups below."),
                ),
                (
                    "groups",
                    models.ManyToManyField(
                        blank=True, related_name="connected_models", to="auth.group"
                    ),
                ),
            ],
            options={
                "verbose_name": "model",
                "ordering": ["-is_default", "pk"],
            },
        ),
        migrations.RunSQL(
            [TRIGGER.format(table=table) for table in TABLES], migrations.RunSQL.noop
        ),
    ]
