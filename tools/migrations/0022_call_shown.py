from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("tools", "0021_structured_results")]

    operations = [
        migrations.AddField(
            model_name="call",
            name="shown",
            field=models.TextField(
                help_text="What a model reads, if not the result. Null until that is decided.",
                null=True,
            ),
        ),
    ]
