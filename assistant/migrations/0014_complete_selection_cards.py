from django.db import migrations

# Release 0.1.0 had no directory, so its cards lack these two figures. A card is JSON as text.
ADD_FIGURES = """
UPDATE assistant_turn
SET selection = '{"loading_rounds":0,"tokens_directory":0,' || substr(selection, 2)
WHERE starts_with(selection, '{"') AND strpos(selection, '"loading_rounds":') = 0
"""


class Migration(migrations.Migration):
    dependencies = [("assistant", "0013_encrypted_addresses")]

    operations = [migrations.RunSQL(ADD_FIGURES, migrations.RunSQL.noop)]
