from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("selection", "0002_tables")]

    operations = [
        migrations.RenameField("example", "thread", "conversation_id"),
        migrations.RenameField("lesson", "thread", "conversation_id"),
    ]
