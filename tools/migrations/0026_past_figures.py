from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("tools", "0025_effects_plans_and_allowances")]

    operations = [
        migrations.AddField(
            model_name="call",
            name="window_ms",
            field=models.FloatField(help_text="Kept in place of an erased timeline.", null=True),
        ),
        migrations.AlterField(
            model_name="warmingcount",
            name="tool",
            field=models.ForeignKey(
                null=True, on_delete=models.SET_NULL, related_name="warming_counts", to="tools.tool"
            ),
        ),
    ]
