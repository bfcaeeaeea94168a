"""A token can be for OpenAI-compatible clients."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("assistant", "0022_shares"),
    ]

    operations = [
        migrations.AlterField(
            model_name="token",
            name="scope",
            field=models.CharField(
                choices=[
                    ("api", "The API"),
                    ("tools", "MCP clients"),
                    ("chat", "OpenAI-compatible clients"),
                ],
                db_default="api",
                default="api",
                max_length=10,
            ),
        ),
    ]
