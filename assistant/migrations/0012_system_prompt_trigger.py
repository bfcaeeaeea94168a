"""Workers keep the system prompt in memory, so a write to it changes the registry version."""

from django.db import migrations

TRIGGER = """
CREATE TRIGGER bump_version BEFORE INSERT OR UPDATE OR DELETE ON assistant_systemprompt
FOR EACH STATEMENT EXECUTE FUNCTION tools_bump_version()
"""


class Migration(migrations.Migration):
    dependencies = [("assistant", "0011_token_assistant")]
    operations = [
        migrations.RunSQL(TRIGGER, "DROP TRIGGER bump_version ON assistant_systemprompt"),
    ]
