from typing import Any

import django.db.models.deletion
from django.db import migrations, models

# Each attachment's file becomes a stored item with the same id, numbered as it was attached.
COPY_ATTACHMENTS = """
INSERT INTO tools_storeditem (
    id, user_id, owner_id, kind, number, name, media_type, size, content, text,
    sent, sent_type, sent_size
)
SELECT
    a.id, c.user_id, c.id, 'file',
    row_number() OVER (PARTITION BY c.id ORDER BY m.number, a.position),
    a.name, a.media_type, a.size, a.file, a.text,
    a.sent,
    CASE WHEN a.sent = '' THEN '' ELSE a.media_type END,
    CASE WHEN a.sent = '' THEN 0 ELSE a.size END
FROM assistant_attachment a
JOIN assistant_message m ON m.number = a.message_id
JOIN assistant_conversation c ON c.id = m.conversation_id;

UPDATE assistant_attachment SET stored_id = id;

SET CONSTRAINTS ALL IMMEDIATE;
"""


def measure_smaller_copies(apps: Any, schema_editor: Any) -> None:
    """An image's smaller copy had no recorded size."""
    items = apps.get_model("tools", "StoredItem").objects
    for item in items.exclude(sent="").exclude(sent=models.F("content")).defer("text").iterator():
        if item.sent.storage.exists(item.sent.name):
            items.filter(pk=item.pk).update(sent_size=item.sent.size)


class Migration(migrations.Migration):
    dependencies = [
        ("assistant", "0005_selection_feedback"),
        ("tools", "0004_stored_items"),
    ]

    operations = [
        migrations.AddField(
            model_name="attachment",
            name="stored",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="tools.storeditem",
            ),
        ),
        migrations.RunSQL(COPY_ATTACHMENTS),
        migrations.RunPython(measure_smaller_copies),
        migrations.AlterField(
            model_name="attachment",
            name="stored",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="+", to="tools.storeditem"
            ),
        ),
        *(
            migrations.RemoveField(model_name="attachment", name=name)
            for name in ("file", "sent", "media_type", "size", "text")
        ),
        migrations.AddField(
            model_name="attachment",
            name="preview",
            field=models.TextField(
                blank=True, help_text="Sent in place of a text that is too long."
            ),
        ),
        migrations.AddField(
            model_name="attachment",
            name="note",
            field=models.TextField(
                blank=True, help_text="How it was read, such as in which encoding."
            ),
        ),
    ]
