from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("assistant", "0001_initial")]

    operations = [
        migrations.RenameField("message", "taken_on_by", "continued_by"),
    ]
