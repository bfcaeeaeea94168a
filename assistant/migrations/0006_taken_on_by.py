from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("assistant", "0005_turns")]
    operations = [
        migrations.RemoveField("message", "taken_on"),
        migrations.AddField(
            "message",
            "taken_on_by",
            models.UUIDField(
                null=True,
                help_text="For a reply whose calls waited: the turn that went on from it.",
            ),
        ),
    ]
