from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("assistant", "0017_token_made_by"),
    ]

    operations = [
        migrations.RemoveField(
            model_name="conversation",
            name="offered",
        ),
        migrations.AddField(
            model_name="connectedmodel",
            name="added_tools",
            field=models.CharField(
                blank=True,
                choices=[
                    ("native", "Native: the provider's own way"),
                    ("text", "Text: in the conversation"),
                    ("replace", "Replace: for small models, and loses the cache"),
                ],
                default="",
                help_text="How it gets tools in mid-conversation. Empty means native where the provider is known to take that, and text elsewhere.",
                max_length=10,
            ),
        ),
        migrations.AddField(
            model_name="message",
            name="restarts_tools",
            field=models.BooleanField(
                db_default=False, default=False, help_text="Those tools replace all earlier ones."
            ),
        ),
        migrations.AddField(
            model_name="message",
            name="tools",
            field=models.JSONField(
                db_default=[], default=list, help_text="The names of the tools added after it."
            ),
        ),
    ]
