import uuid

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import tools.db


class Migration(migrations.Migration):
    dependencies = [
        ("assistant", "0021_routines"),
        ("auth", "0012_alter_user_first_name_max_length"),
        ("tools", "0027_routines"),
    ]

    operations = [
        migrations.CreateModel(
            name="Share",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("created", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "everyone",
                    models.BooleanField(
                        default=False,
                        help_text="Kept apart from the groups, so that deleting one opens nothing.",
                    ),
                ),
                (
                    "group_names",
                    models.JSONField(
                        default=list,
                        help_text="As its owner gave them, so as not to show which groups exist.",
                    ),
                ),
                ("with_results", models.BooleanField(default=False)),
                ("snapshot", tools.db.ExactJSONField(help_text="Only what its readers may see.")),
                ("digest", models.CharField(help_text="Of the snapshot.", max_length=64)),
                (
                    "conversation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="shares",
                        to="assistant.conversation",
                    ),
                ),
                (
                    "files",
                    models.ManyToManyField(
                        help_text="Those that its readers may download.",
                        related_name="+",
                        to="tools.storeditem",
                    ),
                ),
                ("groups", models.ManyToManyField(related_name="shares", to="auth.group")),
            ],
        ),
    ]
