from django.db import migrations, models

# A turn that stored a message is placed by that message. The others need `after`.
PLACE_TURNS = """
    UPDATE assistant_turn turn SET after = (
        SELECT id FROM assistant_message
        WHERE conversation_id = turn.conversation_id AND created <= turn.created
        ORDER BY number DESC LIMIT 1
    )
    WHERE NOT EXISTS (SELECT FROM assistant_message WHERE turn_id = turn.id)
"""


class Migration(migrations.Migration):
    dependencies = [("assistant", "0009_token_scope")]

    operations = [
        migrations.AddField(
            model_name="turn",
            name="after",
            field=models.UUIDField(help_text="The message that it goes on from.", null=True),
        ),
        migrations.AlterField(
            model_name="turn",
            name="replaces",
            field=models.UUIDField(
                help_text="For a retry: where the branch ended, until a new answer displaces it.",
                null=True,
            ),
        ),
        migrations.RunSQL(PLACE_TURNS, migrations.RunSQL.noop),
    ]
