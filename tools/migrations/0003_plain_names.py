from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("tools", "0002_registry_triggers")]

    operations = [
        migrations.RenameField("call", "thread", "conversation_id"),
    ]
