import django.db.models.deletion
import django.db.models.functions.datetime
from django.conf import settings
from django.db import migrations, models

# Each stored conversation is one branch.
LINK_MESSAGES = """
    UPDATE assistant_message message SET parent = linked.parent
    FROM (SELECT number, lag(id) OVER (PARTITION BY conversation_id ORDER BY number) AS parent
          FROM assistant_message) linked
    WHERE message.number = linked.number
"""
# Until now a group's spend was that of its present members.
CHARGE_GROUPS = """
    INSERT INTO assistant_spend (group_id, month, tokens, cost)
    SELECT membership.group_id, month, sum(tokens), sum(cost)
    FROM assistant_spend JOIN tools_user_groups membership USING (user_id) GROUP BY 1, 2
"""


class Migration(migrations.Migration):
    dependencies = [
        ("assistant", "0002_plain_names"),
        ("auth", "0012_alter_user_first_name_max_length"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="message",
            name="parent",
            field=models.UUIDField(help_text="The message before it on its branch.", null=True),
        ),
        migrations.AddField(
            model_name="message",
            name="visited",
            field=models.DateTimeField(
                db_default=django.db.models.functions.datetime.Now(),
                help_text="When a branch last ended here.",
            ),
        ),
        migrations.AddField(
            model_name="spend",
            name="group",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                to="auth.group",
            ),
        ),
        migrations.AddField(
            model_name="turn",
            name="charged_cost",
            field=models.DecimalField(decimal_places=8, default=0, max_digits=16),
        ),
        migrations.AddField(
            model_name="turn",
            name="charged_tokens",
            field=models.PositiveBigIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="turn",
            name="replaces",
            field=models.UUIDField(
                help_text="The answer that it was asked to give again.", null=True
            ),
        ),
        migrations.AddField(
            model_name="turn",
            name="request_digest",
            field=models.CharField(
                blank=True,
                help_text="Of a request that came with an idempotency key.",
                max_length=64,
            ),
        ),
        migrations.AlterField(
            model_name="spend",
            name="user",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddConstraint(
            model_name="spend",
            constraint=models.UniqueConstraint(
                fields=("group", "month"), name="one_group_total_a_month"
            ),
        ),
        migrations.AddConstraint(
            model_name="turn",
            constraint=models.UniqueConstraint(
                condition=models.Q(("request_digest", ""), _negated=True),
                fields=("user", "request_digest"),
                name="one_turn_per_request",
            ),
        ),
        migrations.RunSQL(["SET CONSTRAINTS ALL IMMEDIATE", LINK_MESSAGES, CHARGE_GROUPS]),
    ]
