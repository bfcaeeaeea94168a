"""Any write to tools, sources, credentials or grants changes the registry version.

Workers cache the registry by that version, so a revocation must not depend on some code path
remembering to announce it. BEFORE makes every writer take the version's row lock first.
"""

from django.db import migrations

TABLES = ["tools_tool", "tools_source", "tools_credential", "tools_tool_groups", "tools_tool_users"]

FUNCTION = """
CREATE FUNCTION tools_bump_version() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO tools_registryversion VALUES (1, gen_random_uuid())
    ON CONFLICT (id) DO UPDATE SET version = excluded.version;
    RETURN NULL;
END $$
"""
TRIGGER = """
CREATE TRIGGER bump_version BEFORE INSERT OR UPDATE OR DELETE ON {table}
FOR EACH STATEMENT EXECUTE FUNCTION tools_bump_version()
"""


class Migration(migrations.Migration):
    dependencies = [("tools", "0001_initial")]
    operations = [
        migrations.RunSQL(
            [FUNCTION, *(TRIGGER.format(table=table) for table in TABLES)],
            "DROP FUNCTION tools_bump_version CASCADE",
        )
    ]
