from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("selection", "0005_profile_writing"),
    ]

    operations = [
        # The old vectors have users' messages mixed in. Celery embeds every tool again.
        migrations.RunSQL("DELETE FROM selection_embedding"),
        migrations.RemoveField(
            model_name="embedding",
            name="examples",
        ),
        migrations.RemoveField(
            model_name="embedding",
            name="taught",
        ),
        migrations.RemoveField(
            model_name="embedding",
            name="vector",
        ),
        migrations.AddField(
            model_name="embedding",
            name="dimensions",
            field=models.PositiveIntegerField(default=0, help_text="The length of a row."),
        ),
        migrations.AddField(
            model_name="embedding",
            name="requests",
            field=models.JSONField(default=list, help_text="What the last rows were made from."),
        ),
        migrations.AddField(
            model_name="embedding",
            name="vectors",
            field=models.BinaryField(default=bytes, help_text="Rows of half-precision floats."),
        ),
    ]
