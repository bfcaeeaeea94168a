import django.db.models.deletion
from django.db import migrations, models

import tools.db
import tools.models.policy
import tools.schemas.limits

TABLES = ["tools_rule", "tools_rule_groups", "tools_assistant", "tools_assistant_groups"]
TRIGGER = """
CREATE TRIGGER bump_version BEFORE INSERT OR UPDATE OR DELETE ON {}
FOR EACH STATEMENT EXECUTE FUNCTION tools_bump_version()
"""


class Migration(migrations.Migration):
    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        ("tools", "0007_keep_earlier_choices"),
    ]

    operations = [
        migrations.CreateModel(
            name="Assistant",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.SlugField(max_length=64, unique=True)),
                (
                    "all_tools",
                    models.BooleanField(default=False, help_text="Whatever is listed below."),
                ),
                (
                    "tools",
                    models.JSONField(
                        blank=True,
                        default=list,
                        help_text="Names of tools, or source:NAME for all that a source has now and later.",
                        validators=[tools.models.policy.validate_texts],
                    ),
                ),
                (
                    "everyone",
                    models.BooleanField(default=False, help_text="Whatever their groups."),
                ),
                (
                    "title",
                    models.CharField(
                        blank=True, help_text="Shown in place of the name.", max_length=100
                    ),
                ),
                (
                    "enabled",
                    models.BooleanField(
                        default=True,
                        help_text="While this is off, its conversations can only be read.",
                    ),
                ),
                (
                    "prompt",
                    models.TextField(blank=True, help_text="Follows the site's system prompt."),
                ),
                (
                    "model",
                    models.CharField(
                        blank=True,
                        help_text="Used unless the user asks for another.",
                        max_length=200,
                    ),
                ),
                (
                    "suggestions",
                    models.JSONField(
                        blank=True,
                        default=list,
                        help_text="A few opening messages to offer.",
                        validators=[tools.models.policy.validate_texts],
                    ),
                ),
                (
                    "groups",
                    models.ManyToManyField(blank=True, related_name="%(class)ss", to="auth.group"),
                ),
            ],
            options={
                "ordering": ["name"],
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Rule",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.SlugField(max_length=64, unique=True)),
                (
                    "all_tools",
                    models.BooleanField(default=False, help_text="Whatever is listed below."),
                ),
                (
                    "tools",
                    models.JSONField(
                        blank=True,
                        default=list,
                        help_text="Names of tools, or source:NAME for all that a source has now and later.",
                        validators=[tools.models.policy.validate_texts],
                    ),
                ),
                (
                    "everyone",
                    models.BooleanField(default=False, help_text="Whatever their groups."),
                ),
                (
                    "arguments",
                    tools.db.ExactJSONField(
                        blank=True,
                        default=dict,
                        help_text='A JSON Schema for each argument, such as {"repo": {"enum": ["support"]}}. A tool that has the argument must be given it.',
                        validators=[tools.schemas.limits.validate_limits],
                    ),
                ),
                (
                    "approvers",
                    models.ForeignKey(
                        blank=True,
                        help_text="Each call then waits for a member of this group other than whoever asked.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="rules_to_approve",
                        to="auth.group",
                    ),
                ),
                (
                    "groups",
                    models.ManyToManyField(blank=True, related_name="%(class)ss", to="auth.group"),
                ),
            ],
            options={
                "ordering": ["name"],
                "abstract": False,
            },
        ),
        migrations.RunSQL([TRIGGER.format(table) for table in TABLES]),
    ]
