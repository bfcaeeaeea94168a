from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("tools", "0020_budgets")]

    operations = [
        migrations.AddField(
            model_name="call",
            name="structured",
            field=models.TextField(
                blank=True,
                db_default="",
                default="",
                help_text="MCP's structured content, for a client.",
            ),
        ),
        migrations.AddField(
            model_name="workspace",
            name="last_numbers",
            field=models.JSONField(
                db_default={},
                default=dict,
                help_text="The last handle that it gave each kind of item.",
            ),
        ),
    ]
