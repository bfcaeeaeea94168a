from collections.abc import Iterable
from decimal import Decimal

from django.db import connection, models
from django.utils import timezone

_ADD = """
    INSERT INTO tools_warmingcount AS total (day, tool_id, hits, saved_ms, wasted, wasted_price)
    SELECT %s, tool_id, sum(hits), sum(saved_ms), sum(wasted), sum(wasted_price)
    FROM unnest(%s::bigint[], %s::int[], %s::float8[], %s::int[], %s::numeric[])
         AS new (tool_id, hits, saved_ms, wasted, wasted_price)
    GROUP BY tool_id ORDER BY tool_id  -- One order for all workers, so that none deadlock.
    ON CONFLICT (day, tool_id) DO UPDATE SET
        hits = total.hits + excluded.hits,
        saved_ms = total.saved_ms + excluded.saved_ms,
        wasted = total.wasted + excluded.wasted,
        wasted_price = total.wasted_price + excluded.wasted_price
"""


class WarmingCount(models.Model):
    """One day's counts of a tool's speculative reads: how many were used, and how many wasted."""

    day = models.DateField()
    tool = models.ForeignKey("Tool", models.SET_NULL, null=True, related_name="warming_counts")
    hits = models.PositiveIntegerField(default=0)
    saved_ms = models.FloatField(default=0, help_text="How much of the hits' reads came early.")
    wasted = models.PositiveIntegerField(default=0, help_text="Sent, and never served.")
    wasted_price = models.DecimalField(max_digits=16, decimal_places=6, default=Decimal(0))

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["day", "tool"], name="one_count_a_day")]

    def __str__(self) -> str:
        return f"{self.tool} on {self.day}"

    @staticmethod
    def add(counts: Iterable["WarmingCount"]) -> None:
        """Add the counts to today's totals, in one SQL statement."""
        rows = [(c.tool_id, c.hits, float(c.saved_ms), c.wasted, c.wasted_price) for c in counts]
        today = timezone.localdate(timezone=timezone.get_default_timezone())
        with connection.cursor() as cursor:
            cursor.execute(_ADD, [today, *map(list, zip(*rows, strict=True))])
